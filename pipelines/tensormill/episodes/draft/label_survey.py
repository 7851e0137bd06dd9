"""Guess the columns of a table of labels: which holds the class, the start, the end, and the episode's name."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from tensormill import Refused
from tensormill.episodes.draft.agreeing import Candidate, candidates, narrowed
from tensormill.episodes.draft.time_column import guess_clock, is_named_like_time
from tensormill.episodes.draft.time_names import words_of
from tensormill.episodes.spec.model import Stream
from tensormill.episodes.store.listing import EpisodeLocation
from tensormill.episodes.streams.groups import only_group
from tensormill.episodes.streams.label_tables import EVERY_EPISODE, names_of
from tensormill.tables import Chunk, Dialect, Table, open_table, plain_path

LABEL_COLUMNS = ("phase", "label", "class", "state")
_STARTS = ("start", "beginn", "begin", "onset", "from", "anfang", "inicio", "início", "inizio", "debut", "début")
_ENDS = ("end", "stop", "offset", "to", "finish", "until", "ende", "fin", "fim", "fine")


@dataclass
class SharedLabelsSurvey:
    """One table for all episodes. `clock` is None if each row labels a whole episode."""

    path: Path
    chunk: Chunk
    episode: str
    field: str
    end: str | None
    clock: tuple[Stream, str] | None

    def candidates_for(self, found: EpisodeLocation) -> list[Candidate]:
        """The ways to read the starts of this episode's labels."""
        chunk = self.chunk
        if self.episode != EVERY_EPISODE:
            own = names_of(found)
            name = next((n for n in chunk.text(self.episode).unique().to_pylist() if n and plain_path(n) in own), None)
            if name is None:
                return []
            chunk = only_group(chunk.table, self.episode, name, self.chunk.table).read()
        return candidates(chunk, "labels", self.clock, other_columns=not self.end) if self.clock else []


def survey_shared_labels(
    path: Path, found: Sequence[EpisodeLocation], label: str | None, dialect: Dialect
) -> SharedLabelsSurvey:
    chunk = (table := open_table(path, dialect)).read()
    start, end = interval_columns(table)
    times = [start] if start else [column for column in table.columns if is_named_like_time(column)]
    clock = interval_clock(chunk, start) if start else guess_clock(chunk, "labels") if times else None
    others = [column for column in table.columns if column not in (*times, end)]
    field = table.require(label) if label else table.find(*LABEL_COLUMNS)
    known = {name for one in found for name in names_of(one)}
    matches = Counter(
        {
            c: len(known & set(map(plain_path, chunk.text(c).drop_null().unique().to_pylist())))
            for c in others
            if c != field
        }
    )
    episode = next((column for column, count in matches.most_common(1) if count), None)
    if episode is None and (clock is None or table.find("episode", "episode_id", "file", "recording")):
        raise Refused(
            f"{path}: no column names the episodes, such as {', '.join(one.episode_id for one in found[:3])}. "
            "Give it a column of their names."
        )
    if not (field := field or next((column for column in reversed(others) if column != episode), None)):
        raise Refused(f'{path}: no column holds the classes. Add one named "label".')
    return SharedLabelsSurvey(path, chunk, episode or EVERY_EPISODE, field, end, clock)


def class_column(table: Table, given: str | None) -> str:
    """Of an episode's own file of labels: the column that is named like one, or else the last that is no time."""
    others = [name for name in table.columns if name not in interval_columns(table) and not is_named_like_time(name)]
    if not (found := table.find(given or "", *LABEL_COLUMNS, *others[-1:])):
        raise Refused(f'{table.name}: no column holds the classes. Add one named "label".')
    return found


def holds_intervals(table: Table, label: str | None) -> bool:
    """Whether it has starts, ends and classes, and little else."""
    start, end = interval_columns(table)
    others = [column for column in table.columns if column not in (start, end)]
    if not end or not 1 <= len(others) <= 3 or any(words_of(column) in (["time"], ["timestamp"]) for column in others):
        return False
    if label or table.find(*LABEL_COLUMNS):
        return bool(table.find(*[label] if label else LABEL_COLUMNS))
    return any(all(chunk.numbers(c).mostly_unreadable for c in others) for chunk in islice(table.chunks(), 1))


def interval_columns(table: Table) -> tuple[str | None, str | None]:
    """The columns of starts and of ends, as far as their names show them."""

    def named(words: Sequence[str]) -> str | None:
        return next((column for column in table.columns if set(words).intersection(words_of(column))), None)

    start = named(_STARTS)
    return start, start and named(_ENDS)


def interval_clock(chunk: Chunk, start: str) -> tuple[Stream, str]:
    """Starts need not rise, so the column is shown to the guesser under a name that it trusts."""
    one, name = narrowed(chunk, start), re.sub(f"(?i){'|'.join(_STARTS)}", " time ", start).strip()
    name = name if is_named_like_time(name) else "time"
    table = Table(one.table.name, replace(one.table.content, names=[name]), one.table.dialect)
    clock, grounds = guess_clock(replace(one, table=table, columns={name: one.columns[start]}), "labels")
    return replace(clock, time=start), grounds
