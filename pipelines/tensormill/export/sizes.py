"""How large an export will be, and when that deserves a warning."""

from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from tensormill.dataset.rows import Rows
from tensormill.dataset.schema import is_hidden
from tensormill.export.columns import as_text, is_number
from tensormill.text import in_bytes

_CHARACTER_BYTES = 4
_WASTEFUL, _NOTICEABLE_BYTES = 5, 16 << 20


def padding_warning(name: str, rows: float, longest: int, characters: float) -> str | None:
    """What to say if npz pads a text column to many times its own size."""
    padded = round(rows * longest * _CHARACTER_BYTES)
    if padded < _NOTICEABLE_BYTES or rows * longest < _WASTEFUL * characters:
        return None
    return (
        f'npz pads every text in "{name}" to the longest, of {longest:,} characters, so that column takes '
        f"{in_bytes(padded)} for {in_bytes(round(characters))} of text. The parquet, hdf5 and zarr exports do not pad."
    )


def estimate_export(export: str, trial: Iterable[Rows], scale: float) -> tuple[int, list[str]]:
    """The bytes of the named export, and any warnings, if the dataset is `scale` times the trial's rows.

    Compression is not counted on. The dataset's longest text may be longer than the trial's.
    """
    count = nbytes = 0
    longest: Counter[str] = Counter()
    characters: Counter[str] = Counter()
    for rows in trial:
        count += rows.count
        nbytes += sum(array.values.nbytes for name, array in rows.arrays.items() if not is_hidden(name))
        for name, column in rows.columns.items():
            if is_hidden(name) or not rows.count:
                continue
            if export != "npz" or is_number(column.type) or column.type == pa.binary():
                nbytes += column.nbytes
                continue
            lengths = pc.utf8_length(as_text(pa.chunked_array([column])))
            longest[name] = max(longest[name], 1, pc.max(lengths).as_py())
            characters[name] += pc.sum(lengths).as_py()
    warnings = (padding_warning(name, scale * count, longest[name], scale * characters[name]) for name in longest)
    return round(scale * (nbytes + count * longest.total() * _CHARACTER_BYTES)), list(filter(None, warnings))
