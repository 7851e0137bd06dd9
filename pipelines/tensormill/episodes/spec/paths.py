"""The `paths` key of a spec: a pattern whose named parts say which files make an episode."""

import re
from dataclasses import dataclass
from functools import cached_property

from tensormill import Refused
from tensormill.episodes.schema import RESERVED
from tensormill.episodes.store import forms
from tensormill.toolkit import name_problem

STREAM, EPISODE = "stream", "episode"
_PART = re.compile(r"\{([^{}:]*)(?::([^{}]+))?\}|(\*)")


@dataclass(frozen=True)
class PathPattern:
    """Such as "{subject}/{label}_{episode}_{stream}.csv". `{label:sit|sit_down}` lists a part's values; `*` is any."""

    text: str

    def check(self) -> None:
        """Raises `Refused` if the pattern is malformed."""
        if set("{}") & set(_PART.sub("", self.text)) or not self.parts or self.text.startswith(("/", "../")):
            raise Refused(
                f'"{self.text}" must be a path below the store with parts in braces: "{{subject}}/{{episode}}.csv".'
            )
        for name in self.parts:
            if not name.isidentifier() or name_problem(name) or name in RESERVED:
                raise Refused(f'"{{{name}}}" cannot name a column. Give that part of "{self.text}" another name.')

    @cached_property
    def parts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(found[1] for found in _PART.finditer(self.text) if not found[3]))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for name in self.parts if name not in (STREAM, EPISODE))

    @property
    def suffix(self) -> str:
        return forms.any_suffix_of(_PART.sub("x", self.text))

    def match(self, path: str) -> re.Match[str] | None:
        """Raises `Refused` if the parts can be told apart in two ways, even if the episode is a number."""
        readings = []
        for episode in (None, r"\d+"):
            short, long = (re.fullmatch(self._expression(part, episode), path) for part in ("[^/]+?", "[^/]+"))
            if short is None or long is None:
                break
            if short.groupdict() == long.groupdict():
                return short
            readings += [short.groupdict(), long.groupdict()]
        if readings:
            raise Refused(
                f'"{self.text}" fits {path} in two ways: {readings[0]} and {readings[1]}. '
                "List the values of one part, as in {label:sit|sit_down}."
            )
        return None

    def _expression(self, any_part: str, episode: str | None) -> str:
        pieces, seen, at = [], set(), 0
        for found in _PART.finditer(self.text):
            name, values, star = found.groups()
            listed = values and "|".join(map(re.escape, values.split("|")))
            body = listed or (episode if name == EPISODE else None) or any_part
            group = "([^/]*)" if star else f"(?P={name})" if name in seen else f"(?P<{name}>{body})"
            pieces += [re.escape(self.text[at : found.start()]), group]
            seen.add(name)
            at = found.end()
        return "".join(pieces) + re.escape(self.text[at:])
