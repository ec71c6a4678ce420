def guests(count):
    return [f",i{n},2.50,2024-03-02 10:00:{n:02}" for n in range(count)]


def test_a_file_without_customers_is_refused_unless_others_have_them(shop):
    header = "Client {1},item_id,amount,timestamp"
    (load,) = shop.ingest(shop.file("blank.csv", guests(3), header), user="Client {1}")
    assert (load.status, load.details.refused_by) == ("refused", "nulls")
    assert "no row has a customer, as 'Client {1}' is blank" in load.reason and "--user" in load.reason
    assert "Client" not in shop.home.config.read_text()

    files = shop.file("1.csv", guests(30)), shop.file("2.csv", guests(2)), shop.file("3.csv", shop.sales(0, 40))
    assert [load.status for load in shop.ingest(*files)] == ["refused", "loaded", "loaded"]


def test_a_quiet_day_of_guests_loads_with_a_warning_and_replaces_nothing(shop):
    shop.ingest(shop.file("first.csv", shop.sales(0, 40)))
    shop.drop("quiet.csv", guests(3))
    (load,) = shop.ingest()
    assert (load.status, load.guests) == ("loaded", 3) and "'user_id' is blank" in load.details.warnings[0]
    assert [failure.verdict for failure in shop.reports["nulls"].failures] == ["warning"]

    assert shop.ingest(shop.file("a.csv", guests(4)), replace=["first.csv"])[0].status == "refused"
    assert shop.ingest(shop.file("b.csv", guests(5)), mode="snapshot")[0].status == "refused"
    assert len(shop.rows()) == 40
