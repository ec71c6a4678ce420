import numpy as np
import pyarrow as pa
import pytest

from shortlist.errors import InputError
from shortlist.evaluation import TEST, SplitSpec, exports, make_folds, write_similarity_file, write_split_file
from shortlist.models.dataset import Dataset

RATED = ("user_id", "item_id", "rating")


def test_a_split_file_reads_back_as_the_same_test_part(events_of, tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "VALUES_PER_WRITE", 7)
    events = events_of([(f"0{n % 9}", f'é "{n % 23}"', n) for n in range(400)])
    [fold] = make_folds(events, SplitSpec.parse("pairs"), 0)
    write_split_file(events, fold, tmp_path / "split.txt")
    lines = (tmp_path / "split.txt").read_text(encoding="utf-8").splitlines()
    assert len(lines) == len(set(lines)) > 7
    pairs = pa.Table.from_pylist([dict(zip(RATED, line.split("\t"), strict=False)) for line in lines])
    [read_back] = make_folds(events, SplitSpec.parse("predefined:file=split.txt"), 1, pairs)
    assert list(read_back == TEST) == list(fold == TEST)


def test_an_id_that_would_break_a_line_is_refused(events_of, tmp_path):
    with pytest.raises(InputError, match="tab or a line break"):
        write_split_file(events_of([("a\tb", "x", 0)]), np.array([TEST]), tmp_path / "split.txt")
    assert not list(tmp_path.iterdir())


def test_similarities_are_truncated_cosines_in_the_order_of_numeric_ids(events_of, tmp_path, monkeypatch):
    monkeypatch.setattr(exports, "VALUES_PER_WRITE", 8)
    rows = [("1", "a", 3), ("1", "b", 4), ("2", "a", 1), ("2", "b", 1), ("10", "b", -2), ("3", "a", 0)]
    data = Dataset.from_events(events_of(rows, RATED))
    assert write_similarity_file(data, "user", tmp_path / "users.txt").to_pylist() == ["1", "2", "3", "10"]
    expected = ["10000 9899 0 -8000 ", "9899 10000 0 -7071 ", "0 0 0 0 ", "-8000 -7071 0 10000 ", ""]
    assert (tmp_path / "users.txt").read_text() == "\n".join(expected).replace(" ", "\t")
    write_similarity_file(data, "item", tmp_path / "items.txt")
    assert (tmp_path / "items.txt").read_text() == "10000\t8970\t\n8970\t10000\t\n"


def test_a_similarity_file_that_would_be_huge_is_refused(events_of, tmp_path):
    data = Dataset.from_events(events_of([(str(user), "x", 1) for user in range(20_001)], RATED))
    with pytest.raises(InputError, match="limited to 20,000"):
        write_similarity_file(data, "user", tmp_path / "users.txt")
