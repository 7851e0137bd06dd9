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
        info = self.stored.info if self._classes is None else {**self.stored.info, "classes": list(self._classes)}
        # Features are [frames, bands], even where a clip has fewer frames than bands.
        axes = {name: 1 for name, field in self.stored.schema.items() if len(field.shape) == 2 and field.shape[1]}
        return {**info, "channel_axes": axes} if axes and info.get("kind") == "audio" else info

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
