from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

import tensormill
from tensormill import Field, Item, Pipeline

ITEMS, ROWS_AN_ITEM = 60, 3
SCHEMA = {
    "n": Field("int64"),
    "host": Field("string"),
    "label": Field("int32"),
    "even": Field("bool"),
    "score": Field("float64"),
    "seen": Field("timestamp[us, UTC]"),
    "day": Field("date32"),
    "raw": Field("binary"),
    "ids": Field("list<int64>"),
    "tags": Field("list<string>"),
    "image": Field("uint8", (3, 4, 5)),
    "frames": Field("float32", (None, 2)),
    "tokens": Field("uint16", (None,)),
}


@pytest.fixture(scope="session")
def assorted():
    """A pipeline with every kind of field, and the function that makes its row n."""

    def row(n):
        rng = np.random.default_rng(n)
        return {
            "n": n,
            "host": None if n % 13 == 12 else f"host-{n % 13}",
            "label": None if n % 10 == 9 else n % 3,
            "even": n % 2 == 0,
            "score": None if n % 7 == 6 else 1e9 + rng.normal(),
            "seen": datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=n),
            "day": None if n == 4 else date(2026, 1, 1) + timedelta(days=n),
            "raw": bytes([n % 256]) * (n % 3),
            "ids": list(range(n % 4)),
            "tags": ["a"] * (n % 2),
            "image": rng.integers(0, 256, (3, 4, 5), np.uint8),
            "frames": rng.normal(size=(n % 5, 2)).astype(np.float32),
            "tokens": np.arange(n % 6, dtype=np.uint16),
        }

    schema, each, count = SCHEMA, ROWS_AN_ITEM, ITEMS
    members = {
        "items": lambda self: (Item(f"item-{number}", number) for number in range(count)),
        "schema": lambda self: schema,
        "process": lambda self, item: [row(each * item.value + place) for place in range(each)],
    }
    return type("Assorted", (Pipeline,), members), row


@pytest.fixture(scope="session")
def rows(assorted):
    return [assorted[1](n) for n in range(ITEMS * ROWS_AN_ITEM)]


@pytest.fixture(scope="session")
def assorted_dir(assorted, client, tmp_path_factory):
    out_dir = tmp_path_factory.mktemp("assorted")
    tensormill.build(assorted[0], out_dir, client, limit=ITEMS // 2)  # so that there are two parts at least
    tensormill.build(assorted[0], out_dir, client)
    return out_dir


@pytest.fixture
def dataset(assorted_dir):
    opened = tensormill.open_dataset(assorted_dir)
    assert len(opened.stored.ranges()) > 1, "these tests are about reading across parts"
    return opened


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("tensormill.training.dataset._CHUNK_ROWS", 25)
