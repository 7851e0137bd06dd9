"""Planes back into text."""

import unicodedata
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from tensormill import Refused
from tensormill.corpus.alphabet import Alphabet, AlphabetLike, load_alphabet
from tensormill.corpus.planes import PLANES


def decode(planes: Mapping[str, Any], alphabet: AlphabetLike = "greek") -> str:
    """The text of one record, or of one packed row, whose padding is left out. `punct` may be absent."""
    found = load_alphabet(alphabet)
    given = {"punct": np.zeros_like(planes["chars"])} | {n: planes[n] for n in PLANES if planes.get(n) is not None}
    columns = [np.asarray(given[name]) for name in PLANES]
    if any(column.ndim != 1 or len(column) != len(columns[0]) for column in columns):
        raise Refused(f"decode takes one row's planes, of one length, not shapes {[c.shape for c in columns]}.")
    if "seg_id" in planes:
        columns = [column[np.asarray(planes["seg_id"]) > 0] for column in columns]
    states = (len(found.letters), 3, found.dia_states, 2, len(found.punct) + 1)
    for name, column, count in zip(PLANES, columns, states, strict=True):
        if ((column < 0) | (column >= count)).any():
            raise Refused(f'"{name}" has values outside 0 to {count - 1}. Is its alphabet really {found.name}?')
    return "".join(map(cache(partial(_written, found)), *(column.tolist() for column in columns))).removesuffix(" ")


def _written(alphabet: Alphabet, char: int, boundary: int, dia: int, cap: int, punct: int) -> str:
    letter = alphabet.letters[char]
    letter = letter.upper() if cap else alphabet.finals.get(letter, letter) if boundary else letter
    marks: list[tuple[int, str]] = []
    for digit in reversed(alphabet.marks):
        dia, value = divmod(dia, len(digit.values) + 1)
        if value:
            marks.insert(0, (digit.written, digit.values[value - 1][0]))
    letter += "".join(mark for _, mark in sorted(marks, key=lambda pair: pair[0]))
    return unicodedata.normalize("NFC", letter) + (alphabet.punct[punct - 1][0] if punct else "") + " " * bool(boundary)
