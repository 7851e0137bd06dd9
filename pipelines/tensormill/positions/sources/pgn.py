"""Cut PGN into games: each one's tags, and the moves of its main line as they are written."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tensormill.positions.moves import WRITTEN_MOVE

MOST_PLIES = 20_000
MOST_TAGS = 256

_TOKEN = re.compile(
    r"""[\s\ufeff\x1a]*+(?:
      (?P<ignored> \{[^}]*+\} | ;.* | \$\d+ | e\.p\. | [.…]+ | \d++(?![-–/]) | (?!--)[-+=/!?#±∓∞⩲⩱□]+ | $ )
    | (?P<result> (?:1[-–]0 | 0[-–]1 | 1/2[-–]1/2 | ½[-–]½ | \*) )
    | (?P<tag> \[\s*+(?P<name>\w++)\s*+"(?P<value>(?:[^"\\]|\\.)*+)"\s*+\] )
    | (?P<comment> \{.* ) | (?P<open> \( ) | (?P<close> \) )
    | (?P<word> .[^\s{}();$\[]*+ )
    )""",
    re.VERBOSE | re.DOTALL,
)
_TAG_LINE = re.compile(r'[\s\ufeff]*+\[(\w++)\s++"(.*)"\s*+\]\s*+')  # also with quotes that are not escaped
_SEVERAL_TAGS = re.compile(r'"\s*+\]\s*+\[')
_ESCAPE = re.compile(r'\\(["\\])')
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass
class Game:
    """`line` is where it starts. With a `problem`, its moves mean nothing."""

    line: int = 0
    tags: dict[str, str] = field(default_factory=dict)
    moves: list[str] = field(default_factory=list)
    problem: str | None = None


def read_games(lines: Iterable[tuple[int, bytes]]) -> Iterator[Game]:
    """Comments and variations are passed over. One that is never closed costs its own game alone."""
    reader = _Reader()
    for number, line in lines:
        reader.read(number, line.decode(errors="surrogateescape"))
        yield from reader.finished
        reader.finished.clear()
    reader.end_game()
    yield from reader.finished


class _Reader:
    def __init__(self) -> None:
        self.finished: list[Game] = []
        self._game, self._line = Game(), 0
        self._depth = 0  # of variations
        self._in_comment = self._after_blank = False

    def read(self, number: int, text: str) -> None:
        self._line, after_blank, self._after_blank = number, self._after_blank, not text.strip()
        tag = None if _SEVERAL_TAGS.search(text) else _TAG_LINE.fullmatch(text)
        if tag and (not self._in_comment or after_blank or tag[1] == "Event"):
            self._add_tag(tag[1], tag[2])
        elif self._in_comment:
            _, closed, rest = text.partition("}")
            self._in_comment = not closed
            self._read_tokens(rest)
        elif not text.startswith("%"):
            self._read_tokens(text)

    def end_game(self) -> None:
        """Text without tags and without anything like a move is a title or a note, not a game."""
        game = self._game
        if self._in_comment or self._depth:
            self._fault(f"a {'comment' if self._in_comment else 'variation'} is not closed")
        if game.tags or self._in_comment or any(map(WRITTEN_MOVE.fullmatch, game.moves)):
            self.finished.append(game)
        self._game, self._depth, self._in_comment = Game(), 0, False

    def _read_tokens(self, text: str) -> None:
        for token in _TOKEN.finditer(text):
            match token.lastgroup:
                case "word" if not self._depth:
                    self._add_move(token["word"])
                case "result" if not self._depth:
                    self.end_game()
                case "tag":
                    self._add_tag(token["name"], token["value"])
                case "comment":
                    self._in_comment = True
                case "open":
                    self._depth += 1
                case "close" if self._depth:
                    self._depth -= 1
                case "close":
                    self._fault("a variation is closed that was not opened")

    def _add_tag(self, name: str, value: str) -> None:
        if self._game.moves or self._in_comment or self._depth or (name == "Event" and name in self._game.tags):
            self.end_game()
        game = self._game
        game.line = game.line or self._line
        if len(game.tags) >= MOST_TAGS:
            self._fault(f"it has more than the limit of {MOST_TAGS} tags")
        elif _UNDECODED.search(value):
            game.tags[name] = ""
            self._fault(f"its {name} tag is not valid UTF-8")
        else:
            game.tags[name] = _ESCAPE.sub(r"\1", value)

    def _add_move(self, word: str) -> None:
        game = self._game
        game.line = game.line or self._line
        if len(game.moves) >= MOST_PLIES:
            self._fault(f"it has more than the limit of {MOST_PLIES:,} plies")
        else:
            game.moves.append(word if word.isascii() else _UNDECODED.sub("\ufffd", word))

    def _fault(self, problem: str) -> None:
        self._game.line = self._game.line or self._line
        self._game.problem = self._game.problem or problem
