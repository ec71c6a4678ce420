import pyarrow as pa
import pytest

from shortlist.config.source import SourceSettings
from shortlist.readers import EVENT_SCHEMA, open_events


class Reader:
    """Writes a file and reads it as events."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, content, name="events.csv"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def __call__(self, content, columns="user_id item_id rating", settings=None, **given):
        """The rows as tuples of these columns, or as the values of one. `self.file` is the file as it was opened."""
        path = self.write(content) if isinstance(content, str | bytes) else content
        with open_events(path, (settings or SourceSettings()).model_copy(update=given)) as self.file:
            table = pa.Table.from_batches(self.file.batches(), EVENT_SCHEMA)
        table.validate(full=True)
        values = [table[name].to_pylist() for name in columns.split()]
        return values[0] if len(values) == 1 else list(zip(*values, strict=True))

    def learn(self, content, **given):
        self(content, **given)
        return SourceSettings.parse(self.file.learned.model_dump(exclude_defaults=True), "shortlist.toml")


@pytest.fixture
def read(tmp_path):
    return Reader(tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a few lines span many blocks, as a large file does."""
    monkeypatch.setattr("shortlist.readers.formats.text.decoding.BLOCK_BYTES", 37)
