"""A lake, or an MLflow experiment, has one home."""

import shutil

import pyarrow as pa
import pytest

import shortlist
from shortlist import InputError
from shortlist.pipeline.workspace import Workspace
from shortlist.storage import ownership
from shortlist.storage.home import Home
from shortlist.storage.ownership import Claim, claim_lake, lake_of
from shortlist.tracking import Tracker


def with_a_table(folder):
    with Workspace(home := Home.at(folder)) as work:
        work.lake.put("ledger", pa.table({"batch": [1]}))
    return home


def test_a_second_home_can_neither_write_nor_read_the_lake_until_it_is_handed_over(bucket, storage, files, tmp_path):
    first, second = with_a_table(tmp_path / "first"), Home.at(tmp_path / "second").create()
    before = list(storage.objects(bucket))
    with pytest.raises(InputError, match="belongs to another home"):
        shortlist.ingest(files / "ratings.csv", home=second.root)
    with pytest.raises(InputError, match=f"delete s3://{bucket}/team/lake/owner"):
        shortlist.table("ledger", home=second.root)
    assert list(storage.objects(bucket)) == before

    storage.client.delete_object(Bucket=bucket, Key="team/lake/owner")
    assert claim_lake(second).rows("ledger") == 1
    with pytest.raises(InputError, match="belongs to another home"), Workspace(first):
        pass
    first.lock().acquire(blocking=False).lock.release()


def test_of_a_home_and_its_copy_only_the_first_to_write_carries_on(bucket, tmp_path):
    original = with_a_table(tmp_path / "original")
    copy = Home.at(shutil.copytree(original.root, tmp_path / "copy"))
    claim_lake(copy)
    with pytest.raises(InputError, match="another copy of this one"):
        claim_lake(original)
    assert claim_lake(copy).rows("ledger") == 1


def test_of_two_homes_that_find_a_lake_free_at_once_one_gets_it(bucket, tmp_path, monkeypatch):
    late, renew = Home.at(tmp_path / "late").create(), Claim.renew

    def after_the_other(*arguments):
        monkeypatch.setattr(Claim, "renew", renew)
        with_a_table(tmp_path / "early")
        return renew(*arguments)

    monkeypatch.setattr(Claim, "renew", after_the_other)
    with pytest.raises(InputError, match="Another home is using"):
        claim_lake(late)
    assert lake_of(Home.at(tmp_path / "early")).rows("ledger") == 1


@pytest.mark.parametrize("saves", [1, 2])
def test_a_crash_while_the_mark_changes_locks_nobody_out(bucket, tmp_path, monkeypatch, saves):
    home, save, made = with_a_table(tmp_path), ownership.write_atomically, []

    def fatal(*record):
        made.append(record)
        if len(made) == 1:
            save(*record)
        if len(made) == saves:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ownership, "write_atomically", fatal)
        claim_lake(home)
    assert claim_lake(home).rows("ledger") == 1


@pytest.mark.parametrize("lake", ["", "s3://{}/elsewhere"], ids=["forgotten", "changed"])
def test_a_home_does_not_start_afresh_because_its_lake_setting_did(bucket, setenv, tmp_path, lake):
    home = with_a_table(tmp_path)
    setenv(SHORTLIST_LAKE=lake.format(bucket))
    with pytest.raises(InputError, match=f"This home's lake is s3://{bucket}/team/lake"):
        shortlist.forget("someone", home=tmp_path)
    (tmp_path / "lake.json").unlink()
    assert not claim_lake(home).exists("ledger")


def test_a_lake_moves_to_s3_with_its_files_and_leaves_none_behind(storage, setenv, tmp_path):
    home, bucket = with_a_table(tmp_path), storage.new_bucket()
    setenv(**storage.environment(bucket))
    for path in filter(lambda path: path.is_file(), home.lake.rglob("*")):
        storage.client.put_object(Bucket=bucket, Key=str(path.relative_to(home.lake)), Body=path.read_bytes())
    with pytest.raises(InputError, match="erasure would miss them"):
        claim_lake(home)
    shutil.rmtree(home.lake)
    with Workspace(home) as work:
        assert work.lake.rows("ledger") == 1


def test_a_folder_with_other_peoples_files_is_refused(bucket, storage, tmp_path):
    storage.client.put_object(Bucket=bucket, Key="team/lake/users/theirs.csv", Body=b"theirs")
    with pytest.raises(InputError, match="not a Shortlist lake"):
        claim_lake(Home.at(tmp_path).create())


def test_evaluating_a_file_leaves_the_lake_alone(bucket, storage, files, tmp_path):
    assert len(shortlist.evaluate(files / "ratings.csv", home=tmp_path, models=["popular"])) == 1
    assert not list(storage.objects(bucket))


def test_homes_that_share_an_mlflow_database_keep_their_models_apart(postgres, setenv, tmp_path):
    setenv(SHORTLIST_MLFLOW_STORE=postgres.url(postgres.new_database()))
    (saved := tmp_path / "recommender").mkdir()
    homes = [Home.at(tmp_path / name).create() for name in ("books", "films")]
    books = Tracker(homes[0])
    with pytest.raises(InputError, match=r"its own services\.mlflow_name"):
        Tracker(homes[1])
    homes[1].remember("services", {"mlflow_name": "shortlist-films"})
    films = Tracker(homes[1])
    for tracker in (books, films):
        with tracker.run("champion", {}) as run:
            tracker.promote(tracker.register(run, saved, "{}"))
    books.delete_models()
    assert not books.client.search_model_versions("name = 'shortlist'")

    moved = Home.at(homes[1].root.rename(tmp_path / "moved"))
    source = Tracker(moved).client.get_model_version_by_alias("shortlist-films", "champion").source
    assert source == (moved.mlflow / "artifacts" / run.id / "artifacts" / "model").as_uri()
    setenv(SHORTLIST_MLFLOW_STORE="")
    with pytest.raises(InputError, match="This home's models are under 'shortlist-films' in postgresql://127"):
        Tracker(moved)


def test_a_home_that_starts_afresh_in_another_mlflow_store_trains_again(postgres, setenv, files, tmp_path):
    shortlist.run(files / "ratings.csv", home=tmp_path, models=["popular"])
    setenv(SHORTLIST_MLFLOW_STORE=postgres.url(postgres.new_database()))
    with pytest.raises(InputError, match="To start afresh there, delete"):
        shortlist.run(home=tmp_path, models=["popular"])
    shutil.rmtree(tmp_path / "mlflow")
    assert shortlist.run(home=tmp_path, models=["popular"]).published
    assert Tracker(Home.at(tmp_path)).client.get_model_version_by_alias("shortlist", "champion")
