import psutil
import pytest

from shortlist.config.machine import usable_memory

WHOLE = psutil.virtual_memory().total


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("memory.max", "1048576\n", 2**20),
        ("memory.max", "max\n", WHOLE),
        ("memory/memory.limit_in_bytes", "2097152\n", 2**21),
        ("memory/memory.limit_in_bytes", "9223372036854771712\n", WHOLE),
    ],
)
def test_memory_is_the_containers_limit_where_that_is_less(tmp_path, file, text, expected):
    (tmp_path / "memory").mkdir()
    (tmp_path / file).write_text(text)
    assert usable_memory(tmp_path) == expected
