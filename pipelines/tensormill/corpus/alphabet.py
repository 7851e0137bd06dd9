"""An alphabet is data: which characters are letters, marks and punctuation, and their ids."""

import math
import os
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from tensormill import Refused
from tensormill.tables import read_document
from tensormill.toolkit import nearest

MOST_LETTERS, MOST_MARK_VALUES, MOST_PUNCT = 255, 15, 5
_BUILT_IN = Path(__file__).with_name("alphabets")


class Marks(msgspec.Struct, frozen=True):
    """One digit of `dia`. Each of `values` is the marks that give 1, 2, ...; `written` orders decoded marks."""

    values: tuple[str, ...]
    written: int = 0


class Alphabet(msgspec.Struct, frozen=True):
    """The keys of an alphabet's file. `marks` has the most significant digit first."""

    name: str
    letters: str
    variants: dict[str, str] = {}
    finals: dict[str, str] = {}
    archaic: str = ""
    foreign: tuple[str, ...] = ()
    sentence_ends: str = ".!?"
    separators: str = ""
    punct: tuple[str, ...] = (",", ";", ":", ".", "?!")
    marks: tuple[Marks, ...] = ()

    def __hash__(self) -> int:
        return hash((self.name, self.letters))

    @property
    def dia_states(self) -> int:
        return math.prod(len(digit.values) + 1 for digit in self.marks)

    @property
    def capitals(self) -> dict[str, str]:
        """The letter of each capital that is no letter itself."""
        pairs = ((letter.upper(), letter) for letter in reversed(self.letters))
        return {upper: letter for upper, letter in pairs if len(upper) == 1 and upper not in self.letters}

    def is_foreign(self, character: str) -> bool:
        return character.isalpha() and any(span[0] <= character <= span[-1] for span in self.foreign)

    def spelled_out(self, character: str) -> str:
        """A character decomposed, with variants replaced by the letters that they stand for."""
        return "".join(self.variants.get(piece, piece) for piece in unicodedata.normalize("NFD", character))


AlphabetLike: TypeAlias = Alphabet | str | os.PathLike[str]


def load_alphabet(given: AlphabetLike) -> Alphabet:
    """A built-in alphabet by name, or the one in a TOML, JSON or YAML file."""
    if isinstance(given, Alphabet):
        return given
    if isinstance(given, str) and given in (built_in := _built_in()):
        return built_in[given]
    if not (path := Path(given).expanduser()).is_file():
        raise Refused(f'--alphabet "{given}" is no file and no built-in alphabet; {nearest(str(given), _built_in())}')
    return alphabet_from(read_document(path), str(path))


def alphabet_from(document: dict[str, Any], place: str) -> Alphabet:
    document = {"name": Path(place).stem} | document
    digits = marks if isinstance(marks := document.get("marks"), list) else []
    for table, kind in [(document, Alphabet), *((digit, Marks) for digit in digits if isinstance(digit, dict))]:
        for key in table.keys() - set(kind.__struct_fields__):
            raise Refused(f'{place}: "{key}" is not a key of an alphabet; {nearest(str(key), kind.__struct_fields__)}')
    try:
        alphabet = msgspec.convert(document, Alphabet)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Refused(f"{place}: {error}. Mend the file.") from None
    for problem in (*_letter_problems(alphabet), *_other_problems(alphabet)):
        raise Refused(f"{place}: {problem}.")
    return alphabet


@cache
def _built_in() -> dict[str, Alphabet]:
    return {path.stem: alphabet_from(read_document(path), str(path)) for path in sorted(_BUILT_IN.glob("*.toml"))}


def _letter_problems(alphabet: Alphabet) -> Iterator[str]:
    letters = alphabet.letters
    if not 0 < len(letters) <= MOST_LETTERS:
        yield f'"letters" must have 1 to {MOST_LETTERS} characters, not {len(letters)}'
        return
    for letter in letters:
        if letter.isspace() or letters.count(letter) > 1:
            yield f'"letters" has {letter!r}, which is a space or comes twice. List each letter once, with no spaces'
    for letter in (*letters, *alphabet.variants):
        if len(letter) != 1 or not unicodedata.is_normalized("NFD", letter):
            yield f'{letter!r} is not one character once decomposed. List its base letter, and its mark under "marks"'
    known = {*letters, *alphabet.capitals}
    for variant, spelling in alphabet.variants.items():
        if variant in known or not 0 < len(spelling) <= 8 or not known.issuperset(spelling):
            yield f'"variants" must turn {variant!r}, which may be no letter itself, into 1 to 8 letters'
    for letter in alphabet.finals.keys() - set(letters):
        yield f'"finals" has {letter!r}, which is not among the letters'


def _other_problems(alphabet: Alphabet) -> Iterator[str]:
    values = [value for digit in alphabet.marks for value in digit.values]
    if len(values) > MOST_MARK_VALUES or alphabet.dia_states > 255:
        yield f'"marks" may have {MOST_MARK_VALUES} values in all, which may make 255 combinations'
    for value in values:
        if not value or not all(unicodedata.category(mark).startswith("M") for mark in value):
            yield f'"marks" has {value!r}. Give combining marks alone, such as "\\u0301"'
    if len(alphabet.punct) > MOST_PUNCT or "" in alphabet.punct:
        yield f'"punct" may have {MOST_PUNCT} classes, each of one or more characters'
    for span in alphabet.foreign:
        if not re.fullmatch(r".(-.)?", span) or span[0] > span[-1]:
            yield f'"foreign" has {span!r}. Give one character, or a range such as "a-z"'
