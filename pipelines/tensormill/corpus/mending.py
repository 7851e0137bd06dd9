"""Optional cleaning before encoding, for spellings that would split a word or put a mark on the wrong letter."""

import re
import unicodedata
from collections.abc import Callable, Collection
from typing import Literal

from tensormill.corpus.alphabet import Alphabet

Mend = Literal["gaps", "brackets", "hyphens", "archaic", "elision", "marks", "all"]

_MARKS = "\u0300-\u036f"
_LETTER = rf"(?:[^\W\d_]|[{_MARKS}])"
_GAP = re.compile(r"\[[\s.\-\u2012-\u2014\u2026\u0323]*[.\-\u2012-\u2014\u2026][\s\u0323]*\]")
_BRACKET = re.compile(r"[][(){}<>\u27e6-\u27eb\u3008\u3009\u2e22-\u2e25]")
_HYPHEN = re.compile(rf"(?<={_LETTER})[-\u2010\u00ad][ \t]*[\r\n]\s*")
_ELISION = re.compile("(?<=[βγδζθκλμνξπσςτφχψΒΓΔΖΘΚΛΜΝΞΠΣΤΦΧΨ])\u0313|(?<=[^\\W\\d_][ρΡ])\u0313(?![ρΡ])")


def mender(mends: Collection[str], alphabet: Alphabet) -> Callable[[str], str]:
    """A function that applies these mends to a text, in an order of its own."""
    letters = re.escape("".join([*alphabet.letters, *alphabet.capitals, *alphabet.variants]))
    stray = re.compile(f"(?<![{letters}{_MARKS}])([{_MARKS}]+)([{letters}]?)")
    archaic = re.compile("|".join(map(re.escape, alphabet.archaic)) or "(?!)")
    steps: dict[str, Callable[[str], str]] = {
        "gaps": lambda text: _GAP.sub(" ", text),
        "brackets": lambda text: _BRACKET.sub("", text),
        "hyphens": lambda text: _HYPHEN.sub("", text),
        "archaic": lambda text: archaic.sub("", text),
        "elision": lambda text: _ELISION.sub("\u02bc", text),
        "marks": lambda text: stray.sub(_onto_capital, text),
    }
    chosen = [step for name, step in steps.items() if name in mends or "all" in mends]

    def mended(text: str) -> str:
        text = unicodedata.normalize("NFD", text) if chosen else text
        for step in chosen:
            text = step(text)
        return text

    return mended


def _onto_capital(match: re.Match[str]) -> str:
    """Marks typed before a capital at the start of a word are its own. Other strays are dropped."""
    marks, letter = match.groups()
    starts_word = not match.string[match.start() - 1 : match.start()].isalpha()
    return letter + marks if letter.isupper() and starts_word else letter
