"""Match the keys of a listing against a glob, a word at a time, as a walk through folders would."""

import fnmatch
import functools
import re
from collections.abc import Callable, Sequence


@functools.lru_cache(maxsize=256)
def word_matcher(word: str) -> Callable[[str], object]:
    """A hidden name matches only a word that spells out its dot."""
    return re.compile(("" if word.startswith(".") else r"(?!\.)") + fnmatch.translate(word)).match


def matches(words: Sequence[str], names: Sequence[str], *, hidden: bool = False) -> bool:
    """Whether a path's names fit a glob's words, of which "**" stands for any number of folders."""
    if not words or not names:
        return not words and not names
    if words[0] == "**" and matches(words[1:], names, hidden=hidden):
        return True
    fits = fnmatch.fnmatchcase(names[0], words[0]) if hidden else word_matcher(words[0])(names[0])
    return bool(fits) and matches(words if words[0] == "**" else words[1:], names[1:], hidden=hidden)
