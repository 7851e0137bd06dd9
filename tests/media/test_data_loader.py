import subprocess
import sys

import numpy as np
import pytest

import needs
from made.media import picture
from tensormill.media import CachedLazyColumn, ImageDecoder, LazyColumn


@pytest.mark.parametrize(("workers", "start"), [(0, None), (2, "fork"), (2, "spawn")])
def test_a_data_loader_sees_each_row_once_an_epoch(tmp_path, workers, start):
    data = needs.module("torch").utils.data
    paths = [tmp_path / f"{row}.png" for row in range(21)]
    for row, path in enumerate(paths):
        picture(row, 8, 8).save(path)
    expected = np.stack([np.asarray(picture(row, 8, 8)).transpose(2, 0, 1) for row in range(21)])
    decoder = ImageDecoder(8)
    lazy = LazyColumn(paths, lambda path: decoder(path), max_workers=2)
    cached = CachedLazyColumn(paths, decoder, tmp_path / "cache.npy", decoder.sample_shape, np.uint8)
    lazy[:4], cached[:4]  # the parent has a pool and a map before its workers start
    loader = data.DataLoader(
        data.StackDataset(range(21), lazy, cached),
        batch_size=4,
        shuffle=True,
        num_workers=workers,
        multiprocessing_context=start,
        persistent_workers=start == "spawn",
    )
    for _ in range(2):
        rows, from_lazy, from_cached = (np.concatenate(batches) for batches in zip(*loader, strict=True))
        assert sorted(rows) == list(range(21))
        assert np.array_equal(from_lazy, expected[rows]) and np.array_equal(from_cached, expected[rows])
        assert cached.is_fully_cached()


def test_columns_import_neither_torch_nor_a_codec(tmp_path):
    script = (
        "import sys; from tensormill.media import CachedLazyColumn\n"
        "assert CachedLazyColumn(['a', 'bc'], len, 'cache', ())[:].tolist() == [1, 2]\n"
        "assert not {'torch', 'PIL', 'soundfile', 'distributed'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
