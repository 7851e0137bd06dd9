"""What the readers refuse. docs/inputs.md lists the same numbers."""

LINE_BYTES = 256 << 20
"""One line of a table, or one record of a corpus."""

COLUMNS = 16_384
LINES_ABOVE_HEADER = 200
LINES_OF_PREAMBLE = 1_000
"""Above the rows of a logger's table."""

LINES_IN_A_CELL = 100_000
DOCUMENT_BYTES = 16 << 20
"""A spec, a recipe or a profile."""

DOCUMENT_VALUES = 1_000_000
NESTING = 64
WHOLE_TEXT_BYTES = 1 << 30
"""A file that must be read in one piece: a text, or a JSON array."""
