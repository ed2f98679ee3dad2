"""What one file may hold. Past any of these it is refused."""

# BigQuery's 10,000, less room for Headrace's own.
MAX_COLUMNS = 9_990
MAX_NAME_LENGTH = 300
MAX_DESCRIPTION_LENGTH = 1_024
MAX_ROW_BYTES = 16_000_000
MAX_NESTING = 100
MAX_EXPANDED_BYTES = 10_000_000_000
# Real data shrinks up to some hundred times, and a file made to exhaust its reader a thousand.
MAX_EXPANSION = 500
EXPANSION_CHECKED_FROM = 64_000_000
# What xz may keep of a file while it unpacks it. zstd's own limit is as high.
MAX_WINDOW_BYTES = 140_000_000
MAX_MEMBERS = 10_000
# For what cannot be streamed: a workbook, and Parquet in a compressed file or an archive.
MAX_HELD_BYTES = 200_000_000
MAX_WORKBOOK_EXPANDED_BYTES = 1_000_000_000
MAX_SHEET_CELLS = 12_000_000
