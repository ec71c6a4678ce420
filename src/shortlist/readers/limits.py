"""The sizes past which a file is refused."""

MB = 2**20

LINE_BYTES = 4 * MB
COLUMNS = 2_000
# An archive may unpack to this many times its size, or to the floor if that is more. Real tables reach about 30.
UNPACK_RATIO = 200
UNPACK_FLOOR_BYTES = 256 * MB
# Workbooks and JSON documents cannot be streamed, so they are held in memory.
WORKBOOK_BYTES = 1024 * MB
SHEET_CELLS = 50_000_000
JSON_DOCUMENT_BYTES = 128 * MB
