"""Take entries and rows out of the parts that earlier runs wrote."""

from collections.abc import Iterable

from tensormill.dataset.ledger import Header, read_ledger
from tensormill.dataset.part_reader import PartReader
from tensormill.dataset.rows import Rows, offsets_of
from tensormill.dataset.verify import file_problems
from tensormill.errors import Unfinished
from tensormill.store.contract import Store


class OldPart:
    """A part whose files have just passed their checksums, so that damage is never copied into a new part."""

    def __init__(self, store: Store, header: Header) -> None:
        for path, problem in file_problems(store, header.part):
            raise Unfinished(f"{store}/{path} {problem}. Run tensormill verify --repair, then build again.")
        self.header = header
        self.entries = read_ledger(store, header.part.name).table
        self._reader = PartReader(store, header.schema or {}, header.part)
        self._offsets = offsets_of(self.entries["rows"].to_numpy())

    def rows(self, first: int, last: int, names: Iterable[str] | None = None) -> Rows | None:
        """The rows of the entries [first, last), or None if they have none."""
        start, stop = self._offsets[[first, last]].tolist()
        return self._reader.read(start, stop, names) if start < stop else None
