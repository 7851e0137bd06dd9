"""What each code point does to the planes, as a bit mask, so that encoding needs no normalisation.

bits 0-7    a letter's id, or the `Kind` of anything else
bits 8-9    boundary    Ordered values are runs of 1-bits, so that
bits 10-14  punct       "the highest in the gap wins" is an OR.
bit 15      cap
bits 16-30  one for each value of each digit of `dia`
bit 31      it is a letter
"""

import unicodedata
from enum import IntEnum
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tensormill.corpus.alphabet import Alphabet
from tensormill.corpus.planes import SENTENCE, WORD

BOUNDARY_AT, PUNCT_AT, CAP_AT, MARKS_AT = 8, 10, 15, 16
LETTER = 1 << 31
_IGNORED_FROM = "\U00020000"


class Kind(IntEnum):
    """Of what is no letter. A COMPOUND stands for more than one mask can say, and is spelled out first."""

    UNSEEN = 0
    COMPOUND = 1
    IGNORED = 2
    SPACE = 3
    SEPARATOR = 4
    SENTENCE_END = 5
    FOREIGN = 6
    DIGIT = 7
    MARK = 8
    ARCHAIC = 9
    OTHER_MARK = 10


class Effects:
    """`masks` has an entry for every code point. It is filled as they turn up, which spares each worker a slow start.

    `dia` gives, for each combination of mark bits, its value, plus 256 for each conflict.
    """

    def __init__(self, alphabet: Alphabet) -> None:
        self.alphabet = alphabet
        self.masks = np.zeros(0x110000, np.uint32)
        self.dia = _dia_table(alphabet)
        self._letters = {letter: LETTER | place for place, letter in enumerate(alphabet.letters)}
        self._letters |= {upper: self._letters[letter] | 1 << CAP_AT for upper, letter in alphabet.capitals.items()}
        values = [value for digit in alphabet.marks for value in digit.values]
        self._marks = {mark: 1 << (MARKS_AT + bit) for bit, value in enumerate(values) for mark in value}
        self._punct = {sign: value for value, signs in enumerate(alphabet.punct, start=1) for sign in signs}

    def learn(self, points: NDArray[np.uint32]) -> None:
        for point in np.unique(points).tolist():
            self.masks[point] = self._mask(chr(point))

    def _mask(self, character: str) -> int:
        first, *rest = spelling = self.alphabet.spelled_out(character)
        if first in self._letters and all(mark in self._marks for mark in rest):
            return self._letters[first] | sum({self._marks[mark] for mark in rest})
        if spelling != character and (rest or self._kind(first) in (Kind.ARCHAIC, Kind.OTHER_MARK)):
            return Kind.COMPOUND
        kind = self._kind(first)
        joins = kind in (Kind.IGNORED, Kind.MARK, Kind.OTHER_MARK)
        boundary = 0 if joins else SENTENCE if kind == Kind.SENTENCE_END else WORD
        punct = self._punct.get(first, 0)
        return kind | self._marks.get(first, 0) | _run(boundary) << BOUNDARY_AT | _run(punct) << PUNCT_AT

    def _kind(self, character: str) -> Kind:
        alphabet, category = self.alphabet, unicodedata.category(character)[0]
        tests = {
            Kind.IGNORED: character >= _IGNORED_FROM,
            Kind.ARCHAIC: character in alphabet.archaic,
            Kind.MARK: character in self._marks,
            Kind.OTHER_MARK: category == "M",
            Kind.SPACE: character.isspace(),
            Kind.SENTENCE_END: character in alphabet.sentence_ends,
            Kind.FOREIGN: alphabet.is_foreign(character),
            Kind.DIGIT: character.isdigit(),
            Kind.SEPARATOR: category in "PS" or character in alphabet.separators or character in self._punct,
        }
        return next((kind for kind, fits in tests.items() if fits), Kind.IGNORED)


@lru_cache(maxsize=8)
def effects_of(alphabet: Alphabet) -> Effects:
    return Effects(alphabet)


def _run(value: int) -> int:
    return (1 << value) - 1


def _dia_table(alphabet: Alphabet) -> NDArray[np.uint16]:
    bits = np.arange(1 << sum(len(digit.values) for digit in alphabet.marks))
    dia, conflicts = np.zeros_like(bits), np.zeros_like(bits)
    for digit in alphabet.marks:
        width = len(digit.values)
        present, bits = bits & _run(width), bits >> width
        dia = dia * (width + 1) + np.frexp(present)[1]  # the number of the highest bit
        conflicts += np.maximum(np.bitwise_count(present), 1) - 1
    return (dia | conflicts << 8).astype(np.uint16)
