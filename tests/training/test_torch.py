import subprocess
import sys

import numpy as np
import pytest

import needs


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "error:.*not writable")
@pytest.mark.parametrize(("workers", "start"), [(0, None), (2, "fork"), (2, "spawn")])
def test_a_dataloader_sees_each_row_once_an_epoch(dataset, rows, workers, start):
    torch = needs.module("torch")
    train = dataset.split()["train"]
    train[0]  # so that a forked worker inherits some parts mapped and some not
    loader = torch.utils.data.DataLoader(
        train, 16, shuffle=True, num_workers=workers, multiprocessing_context=start, persistent_workers=bool(workers)
    )
    for _ in range(2):
        seen = []
        for batch in loader:
            seen += batch["n"].tolist()
            for place, row in enumerate(rows[n] for n in batch["n"]):
                np.testing.assert_equal(batch["image"][place].numpy(), row["image"])
                np.testing.assert_equal(batch["frames"][place, : batch["frames_length"][place]].numpy(), row["frames"])
                assert batch["host"][place] == (row["host"] or "")
                assert batch["label"][place] == (-1 if row["label"] is None else row["label"])
        assert sorted(seen) == train.column("n").tolist()


def test_reading_imports_neither_torch_nor_dask_nor_zarr(assorted_dir):
    script = (
        "import sys, tensormill; dataset = tensormill.open_dataset(sys.argv[1]).split()['train'];"
        "dataset.__getitems__([0, 1]); next(dataset.batches(2)); print(*{'torch', 'dask', 'zarr'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, assorted_dir], text=True) == "\n"
