"""Open a finished dataset."""

import os
from pathlib import Path
from typing import Any

from tensormill.api.registry import installed_pipeline
from tensormill.core.contract.pipeline import Pipeline
from tensormill.dataset.manifest import dataset_store
from tensormill.dataset.stored import StoredDataset
from tensormill.training.dataset import Dataset


def open_dataset(out_dir: str | os.PathLike[str], **options: Any) -> Dataset:
    """The dataset in a build's output folder. Opening it runs none of the code that built it.

    Every dataset takes the option `columns`. Episodes also take `window_s` and `stride_s`.
    """
    stored = StoredDataset(dataset_store(Path(out_dir)))
    return (installed_pipeline(stored.manifest.pipeline) or Pipeline).open(stored, **options)
