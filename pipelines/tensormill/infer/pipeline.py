"""Any ONNX model over files, rows of tables, samples in shards, or rows of another dataset."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import tensormill
from tensormill import Batch, ItemError, Pipeline, Refused, Stage
from tensormill.infer import pooling
from tensormill.infer.feed import Feeder
from tensormill.infer.listing import list_probes
from tensormill.infer.padding import Row, find_padding
from tensormill.infer.runner import Runner, Tensors
from tensormill.infer.settings import InferSettings
from tensormill.inference import Model, Session, choose_provider, field_names
from tensormill.toolkit import compared, load_name, nearest, printable, user_code

_SORTED_BATCHES, _MOST_BATCHES = 8, 32
"""How many of the model's batches are sorted by length together, and how many one call of `process_batch` takes."""

_CALL_BYTES = 64 << 20

_FEWEST_ROWS = 4
"""A model that is slow on a CPU gains nothing from larger batches, and short calls let the workers finish together."""


class Infer(Pipeline):
    """Any ONNX model over files, rows of tables, samples in shards, or rows of another dataset."""

    name = "infer"
    Settings = InferSettings
    settings: InferSettings
    _tries_items_first = True

    @classmethod
    def answer(cls, given: Mapping[str, Any]) -> str | None:
        settings = cls(**{one.name: given[one.name] for one in fields(cls.Settings) if one.name in given}).settings
        return list_probes(Model(settings.onnx)) if settings.list_probes else None

    def check(self) -> None:
        settings = self.settings
        if settings.list_probes:
            raise Refused("list_probes builds nothing. Run: tensormill build infer --onnx FILE --list-probes")
        self._keep = None if settings.keep == ("all",) else tuple(dict.fromkeys(settings.keep))
        settings.source(self._keep or ())
        self._prepare = load_name(settings.prepare, "--prepare")
        if self._prepare is not None and not callable(self._prepare):
            raise Refused(f"--prepare {settings.prepare} is not a function.")
        if self._prepare is None and (settings.files is not None or settings.samples is not None):
            raise Refused("--files and --samples give no arrays. Decode them with --prepare, or build media first.")
        if settings.ort_provider != "auto":
            choose_provider(settings.ort_provider)
        model = Model(settings.onnx)
        self._digest, self._inputs = model.digest, model.inputs
        self._feed, self._fields = _read_feed(settings.feed, model), _stored_fields(settings, model)
        self._is_masked = any("mask" in name.lower() for name in model.inputs)
        self.batch_size, self.batch_step = settings.batch_size, min(settings.batch_size, _FEWEST_ROWS)

    def source(self) -> Any:
        """Of a dataset, only the fields that are fed or kept are read, so a change to another recomputes nothing."""
        settings = self.settings
        if settings.dataset is not None and settings.fields is None and not self._prepare and self._keep is not None:
            schema = tensormill.open_dataset(settings.dataset).schema
            fed = [self._feed.get(name, name) for name in self._inputs]
            if all(name in schema or "mask" in name.lower() for name in fed):  # Otherwise the refusal lists them all.
                settings = replace(settings, fields=tuple(name for name in fed if name in schema))
        return settings.source(self._keep or ())

    def stages(self) -> Sequence[Stage]:
        dialect = ("delimiter", "decimal", "encoding", "date_order")
        made_with = compared(self.settings, "prepare", "pool", "dtype", "keep", *dialect) | {
            "(version)": self.version,
            "onnx": f"content:{self._digest}",
            "feed": sorted(f"{name}={field}" for name, field in self._feed.items() if name != field),
            "outputs": [name for key, name in self._fields.items() if not key.startswith("probe_")],
            "probes": [name for key, name in self._fields.items() if key.startswith("probe_")],
        }
        return [Stage(self.name, made_with)]

    def info(self) -> Mapping[str, Any]:
        return {"onnx_path": printable(str(self.settings.onnx)), "onnx_names": self._fields}

    def setup(self) -> None:
        settings = self.settings
        if isinstance(self._prepare, type):
            with user_code():
                self._prepare = self._prepare()
        model = Model(settings.onnx, self._digest)
        self._session = session = Session(model, list(self._fields.values()), settings.ort_provider)
        self.batch_step = session.fixed_batch or self.batch_step
        padding, pools = find_padding(session.inputs), settings.pool != "none"
        unbatched = "it quantizes each batch as a whole" if model.quantizes_batches else None
        self._feeder = Feeder(session.inputs, padding, self._feed, self._prepare)
        self._runner = Runner(session, padding, settings.batch_size, unbatched, pools=pools)

    def teardown(self) -> None:
        self._session.close()

    def process_batch(self, batch: Batch) -> list[Any]:
        if self.settings.files is None:
            given, kept = batch.columns(), batch.source_fields(self._keep, by_row=True)
        else:
            given = [item.files[0] for item in batch]  # type: ignore[assignment]
            kept = [{} if self._keep == () else {"path": item.key} for item in batch]
        results: list[Any] = [None] * len(batch)
        for place, row, tensors in self._runner.results(self._windows(batch, given), batch.begin):
            try:
                results[place] = tensors if isinstance(tensors, Exception) else kept[place] | self._stored(row, tensors)
            except ItemError as error:
                results[place] = error
        self._size_calls([one for one in results if isinstance(one, dict)])
        return results

    def _size_calls(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """A call takes few batches if rows are large, and else enough to sort by length and to keep a GPU busy."""
        if nbytes := sum(getattr(value, "nbytes", 0) for row in rows for value in row.values()):
            size = self.settings.batch_size
            most = max(1, min(_MOST_BATCHES, _CALL_BYTES * len(rows) // (nbytes * size)))
            self.batch_size = most * size
            if self._is_masked or self._session.provider != "cpu":
                self.batch_step = min(most, _SORTED_BATCHES) * size

    def _windows(self, batch: Batch, given: Any) -> Iterator[list[tuple[int, Row | Exception]]]:
        """Rows are prepared only as the model needs them, which bounds memory and lets a GPU work meanwhile."""
        places, size = range(len(batch)), self.settings.batch_size
        for window in _cut(places, size * (_SORTED_BATCHES if self._is_masked else 1)):
            rows: list[Row | Exception] = []
            for some in _cut(window, size):
                rows += self._feeder.rows(given, some)
                batch.begin()
            yield list(zip(window, rows, strict=True))

    def _stored(self, row: Row, tensors: Tensors) -> dict[str, Any]:
        layout, pool, dtype = self._runner.layout, self.settings.pool, self.settings.dtype
        return {
            key: pooling.stored(name, pooling.pooled(name, tensors[name], row, layout, pool), dtype)
            for key, name in self._fields.items()
        }


def _cut(places: range, size: int) -> Iterator[range]:
    return (places[start : start + size] for start in range(0, len(places), size))


def _read_feed(given: Sequence[Any], model: Model) -> dict[str, str]:
    """`given` holds INPUT=FIELD texts, or from Python a dict."""
    feed: dict[str, str] = {}
    for one in given:
        name, _, field = str(one).partition("=")
        if not isinstance(one, Mapping) and not field:
            raise Refused(f'--feed "{one}": give INPUT=FIELD. The inputs are {", ".join(model.inputs)}.')
        feed |= one if isinstance(one, Mapping) else {name: field}
    for name in feed:
        if name not in model.inputs:
            raise Refused(f'--feed: {model.path} has no input "{name}"; {nearest(name, model.inputs)}')
    return feed


def _stored_fields(settings: InferSettings, model: Model) -> dict[str, str]:
    """The tensor that each stored field holds."""
    outputs = model.outputs if settings.outputs is None else list(dict.fromkeys(settings.outputs))
    if outputs == ["none"] and "none" not in model.outputs:
        outputs = []
    for name in outputs:
        if name not in model.outputs:
            hint = "it is an inner tensor, so give it to --probes." if name in model.tensors else None
            raise Refused(f'--outputs: {model.path} has no output "{name}"; {hint or nearest(name, model.outputs)}')
    model.require(settings.probes)
    if not outputs and not settings.probes:
        raise Refused("--outputs none leaves nothing to store. Add --probes.")
    named = field_names(outputs, "")
    return named | field_names(dict.fromkeys(settings.probes), taken=named)
