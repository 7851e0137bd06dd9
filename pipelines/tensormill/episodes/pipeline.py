"""Telemetry recordings into labelled windows."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tensormill import (
    Batch,
    Columns,
    Export,
    Field,
    Item,
    ItemError,
    ItemExport,
    Pipeline,
    Ragged,
    Refused,
    Skip,
    Stage,
    setting,
    timed,
)
from tensormill.episodes.drawing import DRAWING
from tensormill.episodes.exports import HDF5, NPZ
from tensormill.episodes.grid.series import Series, series_of
from tensormill.episodes.grid.windows import Windowing, centres_s, row_lengths
from tensormill.episodes.rejected import Rejected
from tensormill.episodes.schema import schema_of
from tensormill.episodes.spec.loading import channel_names, parse_spec
from tensormill.episodes.spec.model import Spec
from tensormill.episodes.spec.stream import format_of
from tensormill.episodes.store import forms, validation
from tensormill.episodes.store.episode import MAX_UNPACKED_BYTES, open_episode
from tensormill.episodes.store.listing import DEFAULT_HOST, EpisodeLocation, episodes_for, no_episodes
from tensormill.episodes.streams.jsonl import slow_path_warnings
from tensormill.tables import plain_path, read_document
from tensormill.toolkit import TableSettings

if TYPE_CHECKING:
    from tensormill.toolkit import Dataset, StoredDataset


@dataclass(frozen=True)
class EpisodesSettings(TableSettings):
    store: Path = setting(kind="selection", help="the folder of episodes, with or without host folders")
    channels: Path = setting(help="the channel spec, in JSON, TOML or YAML; `tensormill init episodes` drafts one")
    validation: Path | None = setting(
        None, kind="selection", help="a table of the episodes to build (default: scan the store, and write one)"
    )
    include_degraded: bool = setting(True, kind="selection", help="build degraded episodes as well as accepted ones")
    max_unpacked_bytes: int = setting(MAX_UNPACKED_BYTES, minimum=1, help="a larger episode is rejected")


class Episodes(Pipeline):
    """Telemetry recordings into labelled windows."""

    name = "episodes"
    drawing = DRAWING
    Settings = EpisodesSettings
    settings: EpisodesSettings

    def check(self) -> None:
        self._document = read_document(self.settings.channels, exact=True)
        self._spec = parse_spec(self._document, str(self.settings.channels)).with_dialect(self.settings.dialect)
        if not self.settings.store.exists():
            raise Refused(f"--store {self.settings.store}: no such folder. Check the path.")

    def stages(self) -> Sequence[Stage]:
        """The spec counts by what it says, not by its layout. In a scan, --no-include-degraded changes results."""
        settings, spec = self.settings, json.dumps(self._document, sort_keys=True, default=str)
        made_with = {field.name: getattr(settings, field.name) for field in fields(TableSettings)} | {
            "channels": f"content:{hashlib.sha256(spec.encode()).hexdigest()[:16]}",
            "include_degraded": settings.include_degraded or settings.validation is not None,
            "max_unpacked_bytes": settings.max_unpacked_bytes,
            "(version)": self.version,
        }
        return [Stage(self.name, made_with)]

    def items(self) -> Iterator[Item]:
        store, table = self.settings.store, self.settings.validation
        in_store = episodes_for(store, self._spec)
        if table is None:
            if not in_store:
                raise no_episodes(store)
            yield from (self._item(found, None) for found in in_store)
            return
        listed = validation.read_validation(table, self.settings.dialect)
        paths = {plain_path(found.key): found.path for found in in_store}
        for host_id, episode_id, status, samples in listed:
            if status == validation.ACCEPTED or self.settings.include_degraded:
                keys = (plain_path(f"{host}/{episode_id}") for host in (host_id, DEFAULT_HOST))
                path = next((paths[key] for key in keys if key in paths), store / host_id / f"{episode_id}.tar.zst")
                yield self._item(EpisodeLocation(host_id, episode_id, path), samples)

    def _item(self, found: EpisodeLocation, samples: Mapping[str, str] | None) -> Item:
        """Its path counts from the store, which can so be moved. Of a folder, only the spec's files are inputs."""
        value = (os.fsencode(os.path.relpath(found.path, self.settings.store)), samples)
        return Item(found.key, value, _inputs(found.path, self._spec) if found.path.is_dir() else [found.path])

    def schema(self) -> Mapping[str, Field]:
        return schema_of(len(self._spec.channels))

    def info(self) -> Mapping[str, Any]:
        windowing = self._spec.windowing
        return {
            "channel_names": channel_names(self._spec),
            "classes": list(self._spec.classes),
            "hz": str(windowing.hz),
            "window_points": windowing.window_points,
            "stride_points": windowing.stride_points,
        }

    def process_batch(self, batch: Batch) -> Columns:
        (item,) = batch
        path, samples = item.value
        host_id, _, episode_id = item.key.partition("/")
        strings: dict[str, str] = {}
        try:
            with timed("unpack"):
                episode = open_episode(
                    self.settings.store / os.fsdecode(path),
                    host_id,
                    max_unpacked_bytes=self.settings.max_unpacked_bytes,
                )
            strings = episode.strings | {"episode_id": episode_id} | (samples or {})
            series = series_of(episode, self._spec)
        except Rejected as rejection:
            note = strings | {"reasons": [rejection.reason]}
            if samples is not None or rejection.curable:
                raise ItemError(str(rejection), note=note) from rejection
            raise Skip(rejection.reason, rejection.detail, note) from rejection
        if series.faults and samples is None and not self.settings.include_degraded:
            verdict = {"status": validation.DEGRADED, "reasons": list(series.faults)}
            raise Skip(validation.DEGRADED, ", ".join(series.faults), strings | verdict)
        return _rows(series, strings, self._spec.windowing)

    def exports(self) -> Mapping[str, Export | ItemExport]:
        table = {} if self.settings.validation else {"validation": validation.VALIDATION}
        return {"npz": NPZ, "hdf5": HDF5, **table}

    def remarks(self, stored: "StoredDataset") -> Iterator[str]:
        yield from validation.reasons_counted(stored)
        yield from slow_path_warnings(self._formats())

    def _formats(self) -> Iterator[str]:
        """The formats that the spec names, and then those of the episodes that are a single table."""
        yield from (stream.format for stream in self._spec.tables)
        yield from (format_of(found.path.name) for found in episodes_for(self.settings.store, self._spec))

    def usual_exports(self) -> Sequence[str]:
        return ("npz",)

    @classmethod
    def open(cls, stored: "StoredDataset", **options: Any) -> "Dataset":
        from tensormill.episodes.dataset import Windows

        return Windows(stored, **options)


def _inputs(folder: Path, spec: Spec) -> list[Path]:
    names, labels_file = forms.files_below(folder), spec.labels.file if spec.labels else None
    used = (forms.find_member(names, file, labels_file) for file in (forms.META, *(one.file for one in spec.tables)))
    return [folder / name for name in used if name]


def _rows(series: Series, strings: Mapping[str, str], windowing: Windowing) -> Columns:
    windows = np.arange(len(series.y))
    texts = {**strings, "reasons": "\n".join(series.faults)}
    values = {name: pa.repeat(text, len(windows)) for name, text in texts.items()} | {
        "t0_ns": np.full(len(windows), series.t0_ns),
        "window": windows,
        "y": series.y,
        "t_center": centres_s(windows, windowing),
        "series": Ragged(series.values, row_lengths(len(series.values), windowing)),
        "phases": Ragged(series.phases, np.where(windows == 0, len(series.phases), 0)),
    }
    return Columns(values, counts=[len(windows)])
