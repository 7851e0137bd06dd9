"""What the pipeline makes of an audio file."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tensormill import Field, Item, ItemError, Refused
from tensormill.media.audio.decoder import AudioDecoder, needs_one_rate, shape_at
from tensormill.media.audio.waveform import open_sound
from tensormill.toolkit import StoredDataset


class AudioRows:
    names = ("features", "length", "sample_rate")
    batch_size = 32

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._decoder = AudioDecoder(**options)
        self._only_rate: int | None = None

    def look_at(self, paths: Iterable[Path] | None) -> None:
        """Where the shape depends on the rate and none was given, the first readable file's is the only one."""
        if paths is None and needs_one_rate(self._decoder):
            raise Refused("the shape of these features depends on the rate, so --samples needs --sample-rate.")
        for path in paths if paths and needs_one_rate(self._decoder) else ():
            with contextlib.suppress(ItemError):
                self._only_rate = open_sound(path).samplerate
                return

    def fields(self) -> dict[str, Field]:
        shape = shape_at(self._decoder, self._only_rate)
        return {"features": Field("float32", shape), "length": Field("int64"), "sample_rate": Field("int64")}

    def made_with(self) -> dict[str, Any]:
        return {**asdict(self._decoder), "(the first file's rate)": self._only_rate}

    def info(self) -> dict[str, Any]:
        return {"features": self._decoder.features, "masks": {"features": "length"}}

    def setup(self) -> None:
        """Nothing is loaded."""

    def remarks(self, stored: StoredDataset, items: Iterable[Item] | None) -> Iterable[str]:
        return ()

    def row(self, path: Path | bytes) -> dict[str, Any]:
        clip = self._decoder.clip(path)
        if self._only_rate not in (None, clip.sample_rate):
            raise ItemError(
                f"its rate is {clip.sample_rate:,} Hz and the first file's is {self._only_rate:,} Hz, so their "
                f"{self._decoder.features} features differ in shape. Give --sample-rate to resample them all."
            )
        return clip._asdict()
