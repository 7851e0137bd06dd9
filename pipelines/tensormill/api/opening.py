"""Open a finished dataset."""

import inspect
import os
from typing import Any

from tensormill.api.registry import installed_pipeline
from tensormill.core.contract.pipeline import Pipeline
from tensormill.dataset.manifest import dataset_store, require_manifest
from tensormill.dataset.stored import StoredDataset
from tensormill.dataset.versions import find_version
from tensormill.training.dataset import Dataset


def open_dataset(out_dir: str | os.PathLike[str], **options: Any) -> Dataset:
    """The dataset in a build's output folder. Opening it runs none of the code that built it.

    Every dataset takes the option `columns`, and `version`: the number or the tag of a kept version, in place of the
    current one. Episodes take more, such as `window_s` and `stride_s`.
    """
    store = dataset_store(out_dir)
    manifest = require_manifest(store)
    cls = installed_pipeline(manifest.pipeline) or Pipeline
    if "version" in options and "version" not in inspect.signature(cls.open).parameters:  # A pipeline's own one wins.
        manifest = find_version(store, options.pop("version"))
        cls = installed_pipeline(manifest.pipeline) or Pipeline
    return cls.open(StoredDataset(store, manifest), **options)
