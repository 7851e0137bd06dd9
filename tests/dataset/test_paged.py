"""Rows that are mapped from a temporary file are stored like any others."""

import numpy as np

import tensormill
from tensormill import toolkit
from tensormill.dataset import digest, paged, part_reader

VALUES = np.arange(6000, dtype=np.float32).reshape(-1, 2)


class Long(tensormill.Pipeline):
    def __init__(self, make):
        super().__init__()
        self.make = make

    def items(self):
        return [tensormill.Item("long")]

    def schema(self):
        return {"values": tensormill.Field("float32", (None, 2))}

    def process_batch(self, batch):
        values = self.make(VALUES.shape, np.float32)
        values[:] = VALUES
        toolkit.release_pages(values)
        return tensormill.Columns({"values": tensormill.Ragged(values, np.full(100, 30))}, counts=[100])


def test_a_paged_array_gives_the_digest_and_the_rows_of_a_plain_one(quick, tmp_path, monkeypatch):
    plain = quick(Long(np.empty), out_dir=tmp_path / "plain")
    for module, name in ((paged, "SLICE_BYTES"), (digest, "SLICE_BYTES"), (part_reader, "PAGED_BYTES")):
        monkeypatch.setattr(module, name, 1000)
    assert quick(Long(toolkit.paged_array)).digest == plain.digest
    found = tensormill.open_dataset(tmp_path / "out").stored.read(3, 100).arrays["values"].values
    assert paged.is_paged(found) and np.array_equal(found, VALUES[90:])
