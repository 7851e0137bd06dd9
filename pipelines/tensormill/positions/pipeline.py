"""Chess positions through an lc0 network, with heuristics beside its outputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tensormill import Batch, Columns, Export, Field, Item, Pipeline, Refused, Stage, timed
from tensormill.inference import Model
from tensormill.positions.drawing import DRAWING
from tensormill.positions.export import SAMPLE_IDX, Sizes, usual_export
from tensormill.positions.heuristics import HEURISTICS, heuristics
from tensormill.positions.network.choice import choose_network
from tensormill.positions.network.runner import Network, list_probes
from tensormill.positions.own_columns import Function, own_columns
from tensormill.positions.planes import encode
from tensormill.positions.settings import PositionsSettings
from tensormill.positions.sources.contract import Loaded
from tensormill.positions.sources.games import Games
from tensormill.positions.sources.opening import open_positions
from tensormill.toolkit import TableSettings, carried_names, compared, load_name, printable

_NETWORK, _COLUMNS = "network", "columns"
_BATCH_ROWS, _BATCH_BYTES = 4096, 32 << 20


class Positions(Pipeline):
    """Chess positions through an lc0 network, with heuristics beside its outputs."""

    name = "positions"
    drawing = DRAWING
    Settings = PositionsSettings
    settings: PositionsSettings

    @classmethod
    def answer(cls, given: Mapping[str, Any]) -> str | None:
        settings = Positions(**{f.name: given[f.name] for f in fields(PositionsSettings) if f.name in given}).settings
        return list_probes(Model(choose_network(settings).onnx)) if settings.list_probes else None

    def check(self) -> None:
        settings = self.settings
        if settings.list_probes:
            raise Refused("list_probes builds nothing. Run: tensormill build positions --onnx FILE --list-probes")
        self._function: Function | None = load_name(settings.heuristics, "--heuristics")
        if self._function is not None and not callable(self._function):
            raise Refused(f"--heuristics {settings.heuristics} is not a function.")
        self._network = Network(choose_network(settings), settings.ort_provider)
        self._source = open_positions(settings)
        ours = {SAMPLE_IDX, "db_id", "fen", *self._network.tensors, *(() if self._function else HEURISTICS)}
        self._carried = carried_names(self._source.fields, ours)
        self._taken = ours | set(self._carried.values())
        rows, usual_rows = min(_BATCH_ROWS, _BATCH_BYTES // self._network.row_bytes), self._source.usual_rows
        self.batch_step = max(1, (self._network.fixed_batch or 1) // usual_rows)
        self.batch_size = max(self.batch_step, rows // usual_rows)

    def items(self) -> Iterator[Item]:
        return self._source.items()

    def listed_from(self) -> Sequence[Path]:
        """Never a database: a commit can leave its size and mtime as they were."""
        return [self.settings.input] if self.settings.input else []

    def schema(self) -> Mapping[str, Field] | None:
        """A user's function shows its columns only when it runs, which it does on workers alone."""
        if self._function:
            return None
        return {
            "db_id": self._source.id_field,
            "fen": Field("string"),
            **dict.fromkeys(HEURISTICS, Field("int32")),
            **{self._carried[name]: field for name, field in self._source.fields.items()},
            **{key: Field("float32", tensor.shape) for key, tensor in self._network.tensors.items()},
        }

    def stages(self) -> Sequence[Stage]:
        """Two, so that other heuristics do not cost another run of the network."""
        network, source = self._network, self._source
        computed_with = {
            "(version)": self.version,
            "onnx": f"content:{network.digest}",
            "probes": sorted(f"{tensor.name} as {key}" for key, tensor in network.probes.items()),
            "input_format": network.input_format,
            "history_fill": self.settings.history_fill,
        }
        dialect = [field.name for field in fields(TableSettings)]
        read_with = {"(version)": self.version, **compared(self.settings, "heuristics", *dialect)}
        if self._function:
            # A schema that was not declared lasts as long as its rows do, so it cannot follow the table's.
            read_with["(the table's columns)"] = [
                str(source.id_field),
                *(f"{n}: {f}" for n, f in source.fields.items()),
            ]
        return [Stage(_NETWORK, computed_with, tuple(network.tensors)), Stage(_COLUMNS, read_with)]

    def info(self) -> Mapping[str, Any]:
        network, settings = self._network, self.settings
        return {
            **({"group": "game"} if "game" in self._source.fields else {}),
            "input_format": network.input_format,
            "tensors": [(key, tensor.shape) for key, tensor in network.tensors.items()],
            "probes": [{"onnx_name": tensor.name, "dataset_key": key} for key, tensor in network.probes.items()],
            "onnx_path": printable(str(network.path)),
            "db_path": printable(str(settings.db or settings.input)),
            "sqlite_table": settings.table if settings.db else "",
        }

    def setup(self) -> None:
        self._network.start()

    def teardown(self) -> None:
        self._network.stop()

    def process_batch(self, batch: Batch) -> Columns:
        with timed("read"):
            loaded = self._source.load(batch.items)
        with timed("heuristics"):
            loaded, measures = self._with_heuristics(loaded, batch)
        values = {
            "db_id": loaded.ids,
            "fen": pa.array(loaded.fens, pa.string()),
            **measures,
            **{self._carried[name]: column for name, column in loaded.columns.items()},
            **self._tensors(loaded, batch),
        }
        return Columns(values, loaded.rejected, np.unique(loaded.owners, return_counts=True)[1])

    def exports(self) -> Mapping[str, Export]:
        settings = self.settings
        sizes = Sizes(settings.write_batch_rows, settings.parquet_shard_rows, settings.hdf5_chunk_rows)
        return {"positions": usual_export(sizes)}

    def usual_exports(self) -> Sequence[str]:
        return ["positions"]

    def _on_renumbering(self, count: int) -> Iterator[str]:
        if isinstance(self._source, Games):
            yield (
                f"{count:,} games were renumbered, because games above them were added or removed. dataset.split() "
                "goes by a game's number, so games have changed sides, and earlier training games may now be test "
                "games. Add games at the end of the file, or split by their content with "
                "tensormill.positions.split_games(dataset)."
            )

    def _with_heuristics(self, loaded: Loaded, batch: Batch) -> tuple[Loaded, Mapping[str, Any]]:
        if self._function is None:
            return loaded, heuristics(loaded.boards)
        columns, rejected = own_columns(self._function, loaded, batch, self._taken)
        return loaded.without(rejected), columns

    def _tensors(self, loaded: Loaded, batch: Batch) -> Mapping[str, Any]:
        if _NETWORK not in batch.stale and batch.kept and not loaded.rejected:
            return {key: batch.kept.arrays[key] for key in self._network.tensors}
        with timed("planes"):
            planes = encode(loaded.boards, self._network.input_format, self.settings.history_fill)
            return self._network.run(planes)
