"""What each code point does to the planes, worked out once, so that encoding needs no normalisation."""

import unicodedata
from enum import IntEnum
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from tensormill.corpus.alphabet import Alphabet
from tensormill.corpus.planes import SENTENCE, WORD

SIGN, SPACE = 0, 1
"""Codes of what is no letter. A sign is anything but a letter or a space, or a code point not yet seen."""

CHAR_AT, DIA_AT, CAP_AT = 8, 16, 24
"""A letter's code has these planes' values in its upper three bytes."""

_LETTER = 2
_SIGN_EFFECT = np.dtype([("kind", "u1"), ("boundary", "u1"), ("punct", "u1"), ("marks", "u4")], align=True)
_CODE_POINTS = 0x110000
_IGNORED_FROM = "\U00020000"


class Kind(IntEnum):
    """Of what is no letter. A COMPOUND stands for more than one entry can say, and is spelled out first."""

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
    """`codes` and `signs` have an entry for every code point, filled as each turns up, so a worker starts at once.

    A set of marks is a bit for each value of each digit of `dia`. `dia` and `conflicts` have an entry for each
    such set, and `marks` leads back from a value of `dia`.
    """

    def __init__(self, alphabet: Alphabet) -> None:
        self.alphabet = alphabet
        self.codes, self.signs = np.zeros(_CODE_POINTS, np.uint32), np.zeros(_CODE_POINTS, _SIGN_EFFECT)
        self.dia, self.conflicts = _mark_tables(alphabet)
        self.marks = np.zeros(alphabet.dia_states, np.uint32)
        self.marks[self.dia[self.conflicts == 0]] = np.flatnonzero(self.conflicts == 0)
        self._letters = {letter: _LETTER | place << CHAR_AT for place, letter in enumerate(alphabet.letters)}
        self._letters |= {upper: self._letters[letter] | 1 << CAP_AT for upper, letter in alphabet.capitals.items()}
        values = [value for digit in alphabet.marks for value in digit.values]
        self._marks = {mark: 1 << bit for bit, value in enumerate(values) for mark in value}
        self._punct = {sign: value for value, signs in enumerate(alphabet.punct, start=1) for sign in signs}

    def learn(self, point: int) -> None:
        spelling = self.alphabet.spelled_out(chr(point))
        first, rest = spelling[0], spelling[1:]
        marks = sum({self._marks.get(mark, 0) for mark in rest})
        kind, punct = self._kind(first), self._punct.get(first, 0)
        if first in self._letters and self._marks.keys() >= set(rest) and not self.conflicts[marks]:
            self.codes[point] = self._letters[first] | int(self.dia[marks]) << DIA_AT
        elif rest or (spelling != chr(point) and kind in (Kind.ARCHAIC, Kind.OTHER_MARK)):
            self.signs[point] = Kind.COMPOUND, 0, 0, 0
        elif kind == Kind.SPACE and not punct:
            self.codes[point] = SPACE
        else:
            joins = kind in (Kind.IGNORED, Kind.MARK, Kind.OTHER_MARK)
            boundary = 0 if joins else SENTENCE if kind == Kind.SENTENCE_END else WORD
            self.signs[point] = kind, boundary, punct, self._marks.get(first, 0)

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


def _mark_tables(alphabet: Alphabet) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    bits = np.arange(1 << sum(len(digit.values) for digit in alphabet.marks))
    dia, conflicts = np.zeros_like(bits), np.zeros_like(bits)
    for digit in alphabet.marks:
        width = len(digit.values)
        present, bits = bits % (1 << width), bits >> width
        dia = dia * (width + 1) + np.frexp(present)[1]  # the number of the highest bit
        conflicts += np.maximum(np.bitwise_count(present), 1) - 1
    return dia.astype(np.uint8), conflicts.astype(np.uint8)
