"""Documents of tokens, laid end to end and cut into rows of one length."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from tensormill.dataset.rows import offsets_of
from tensormill.dataset.schema import Field, Schema
from tensormill.errors import Refused
from tensormill.training.batches import require_whole
from tensormill.training.collate import holding
from tensormill.training.dataset import Dataset
from tensormill.training.mapped_arrays import Indices

_MEASURED_ROWS = 1 << 20


class Packed(Dataset):
    """Row i is tokens [i * length, (i + 1) * length) of all documents, each followed by the separator.

    Nothing is copied until a row is read. A row's item is that of its first token.
    """

    def __init__(self, documents: Dataset, name: str, length: int, separator: int | Sequence[int] | None) -> None:
        require_whole("length", length, 1)
        self._documents, self._name, self._length = documents.pick([name]), name, int(length)
        field = self._documents.schema[name]
        is_list = field.dtype.startswith(("list<int", "list<uint"))
        if len(field.shape) != 1 and not is_list:
            raise Refused(f'"{name}" is {field}. packed() takes a field with one vector of tokens in each row.')
        dtype = np.dtype(field.dtype[5:-1] if is_list else field.dtype)
        tokens = np.array(() if separator is None else separator).reshape(-1)
        if tokens.size and tokens.dtype.kind not in "iu":
            raise Refused(f"separator must be a token's number, or a list of them, not {separator!r:.60}")
        for token in tokens.tolist():
            dtype = holding(dtype, token, name)
        self._separator = tokens.astype(dtype)
        self._is_stored = field.is_array and type(documents)._gather is Dataset._gather
        super().__init__(documents.stored)

    @property
    def info(self) -> dict[str, Any]:
        return self._documents.info | {"masks": {}, "channel_axes": {self._name: None}}

    def split(self, *arguments: Any, **options: Any) -> NoReturn:
        raise Refused(
            "packed rows run across documents, so they cannot be split or joined. Do that first, as in "
            f'dataset.split()["train"].packed("{self._name}", {self._length}).'
        )

    folds = join = split

    def _offered(self) -> Schema:
        return {self._name: Field(self._separator.dtype.name, (self._length,))}

    def _count(self) -> int:
        return int(self._starts[-1]) // self._length

    def _optional(self) -> frozenset[str]:
        return frozenset()

    def _gather(self, rows: Indices, names: Sequence[str]) -> dict[str, Any]:
        starts = rows * self._length
        firsts = self._starts.searchsorted(starts, "right") - 1
        return {
            name: self._rows(starts, firsts)
            if name == self._name
            else self._documents._gather(self._documents._selection.at(firsts), [name])[name]
            for name in names
        }

    def _rows(self, starts: Indices, firsts: Indices) -> NDArray[Any]:
        """[rows, length] from these tokens on, which lie in the documents `firsts`."""
        stops = self._starts.searchsorted(starts + self._length)
        spans = list(map(range, firsts.tolist(), stops.tolist()))
        places = sorted(set().union(*spans))
        documents = dict(zip(places, self._read_documents(np.array(places, np.int64)), strict=True))
        batch = np.empty((len(starts), self._length), self._separator.dtype)
        for row, span, skip in zip(batch, spans, (starts - self._starts[firsts]).tolist(), strict=True):
            filled = 0
            for piece in (piece for place in span for piece in (documents[place], self._separator)):
                some, skip = piece[skip : skip + len(row) - filled], max(0, skip - len(piece))
                row[filled : filled + len(some)] = some
                filled += len(some)
        return batch

    def _read_documents(self, places: Indices) -> Sequence[Any]:
        """Stored arrays are only mapped, so a row of a long document costs no more than one of a short one."""
        rows = self._documents._selection.at(places)
        if self._is_stored:
            return self._documents._gatherer.views(self._name, rows)
        return [() if one is None else one for one in self._documents._gather(rows, [self._name])[self._name]]

    @cached_property
    def _starts(self) -> Indices:
        """[documents + 1]: where each document begins among all tokens."""
        return offsets_of(np.concatenate([np.empty(0, np.int64), *self._lengths()]) + len(self._separator))

    def _lengths(self) -> Iterator[Indices]:
        documents, name = self._documents, self._name
        if self._is_stored:
            for start in range(0, len(documents), _MEASURED_ROWS):
                places = np.arange(start, min(start + _MEASURED_ROWS, len(documents)))
                yield documents._gatherer.lengths(name, documents._selection.at(places))
            return
        for chunk in documents.chunks():
            rows = [() if one is None else one for one in chunk[:][name]]
            if any(isinstance(one, list) and None in one for one in rows):
                raise Refused(f'some lists of "{name}" hold a null, which is no token. Leave them out with where().')
            yield np.fromiter(map(len, rows), np.int64, len(rows))
