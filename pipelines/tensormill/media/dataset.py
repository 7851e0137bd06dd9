"""A media dataset as users open it."""

from functools import cached_property
from typing import Any

import pyarrow.compute as pc

from tensormill.toolkit import Dataset

_MOST_CLASSES = 100_000  # More distinct labels than this are captions or transcripts.


class MediaDataset(Dataset):
    """Its `info` also lists the `classes`, where the labels are text.

    They come from the stored rows and not from the manifest, so datasets that were built earlier have them too.
    """

    @property
    def info(self) -> dict[str, Any]:
        return self.stored.info if self._classes is None else {**self.stored.info, "classes": list(self._classes)}

    @cached_property
    def _classes(self) -> list[str] | None:
        field = self.stored.schema.get("label")
        if field is None or field.dtype != "string" or field.is_array:
            return None
        labels: set[str] = set()
        for start, stop in self.stored.ranges():
            labels.update(pc.unique(self.stored.read(start, stop, ["label"]).columns["label"]).to_pylist())
            if len(labels) > _MOST_CLASSES:
                return None
        return sorted(filter(None, labels))
