from pyspark.logger import PySparkLogger


def test_the_embedded_engine_stops_without_complaint(shop, monkeypatch):
    complaints = []
    monkeypatch.setattr(PySparkLogger, "warn", lambda _, message: complaints.append(message))
    for _ in range(10):  # the last call of a query races with the end of the session
        with shop.workspace() as work:
            assert work.tables.spark.range(3).count() == 3
    assert complaints == []
