import pytest

from tensormill.sources.tabular import json_lines, parquet, source


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks and pieces of a few rows, for builds that run in the test's own process."""
    monkeypatch.setattr(source, "BLOCK_BYTES", 500)
    monkeypatch.setattr(json_lines, "_PIECE_BYTES", 130)
    monkeypatch.setattr(parquet, "_PIECE_ROWS", 7)
    monkeypatch.setattr("tensormill.sources.tabular.pieces._HELD_BYTES", 1)
