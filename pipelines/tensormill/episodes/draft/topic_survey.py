"""Survey the topics of a recording: their clocks, their fields, and which of them make streams."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensormill import Refused
from tensormill.episodes.draft.agreeing import Candidate, agreeing, candidates
from tensormill.episodes.draft.choices import Choices
from tensormill.episodes.draft.stream_survey import StreamSurvey
from tensormill.episodes.draft.survey import ONLY_STREAM, SURVEYED_BYTES, StoreSurvey
from tensormill.episodes.draft.time_column import is_named_like_time
from tensormill.episodes.grid.clocks import Span, in_words
from tensormill.episodes.grid.labels import meaning_of
from tensormill.episodes.grid.windows import NS_PER_S
from tensormill.episodes.readers.contract import CLOCK, NOT_ASKED, WIDEST_SURVEYED, Damaged, Request, Topic
from tensormill.episodes.rejected import UNREADABLE, Rejected
from tensormill.episodes.spec.model import Stream
from tensormill.episodes.store import forms
from tensormill.episodes.store.episode import Episode
from tensormill.episodes.streams.topics import (
    NO_TIME,
    as_chunk,
    as_text,
    column_of,
    fields_of,
    pieces_of,
    rows_in,
    stamps_in,
)
from tensormill.toolkit import nearest, printable

_ROS_HOUSEKEEPING = ("/rosout", "/rosout_agg", "/parameter_events", "/events/write_split", "/clock", "/diagnostics")
_NO_ROWS = "it has no messages"
_IDENTIFYING = ("frame_id", "child_frame_id", "name")

Columns = dict[str, NDArray[Any]]


def add_recording(survey: StoreSurvey, episode: Episode, choices: Choices, labels: list[Candidate]) -> Candidate | None:
    """Returns the one of the `labels`' candidates that fits the recording best."""
    topics = _topics_of(survey, episode, choices)
    options = {topic: _candidates(survey, topic, columns, choices) for topic, columns in topics.items()}
    timed = {topic: some for topic, some in options.items() if some and _is_chosen(topic, choices)}
    chosen, label = agreeing(timed, labels)
    measured = [one for topic, one in chosen.items() if "label" not in topics[topic] and topic not in _ROS_HOUSEKEEPING]
    main = _main_span(measured or list(chosen.values()))
    for topic, columns in topics.items():
        field = _label_field(topic, columns, choices)
        if not options[topic]:
            if CLOCK not in columns:
                survey.left_out.setdefault(topic, "it has no time; give its rate with --rate")
            elif topic not in survey.streams:
                survey.left_out.setdefault(topic, "none of its rows has a time")
        elif topic in chosen or field:
            one = chosen.get(topic, options[topic][0])
            stream = survey.streams.setdefault(topic, StreamSurvey(_stream_name(topic)))
            if stream.clock is None:
                stream.clock, stream.clock_grounds = replace(one.clock, topic=topic), one.grounds
            _add_topic(survey, stream, columns, field)
            if topic in chosen and main:
                _judge(survey, topic, columns, one, main, choices)
        if topic not in chosen and options[topic]:
            survey.left_out.setdefault(topic, "--topics does not name it")
    return label


def _topics_of(survey: StoreSurvey, episode: Episode, choices: Choices) -> dict[str, Columns]:
    """Where an episode has several recordings, such as signals and a hypnogram, a topic is from the first with it."""
    only = forms.member_for(episode.members, Stream("", "", "ns", topic="any"), "labels.csv")
    members = [only] if only else [name for name in episode.members if forms.is_recording(name) or episode.reader]
    topics: dict[str, Columns] = {}
    for member in members:
        for topic, columns in _read_start(survey, episode, member, choices.label).items():
            if topics.setdefault(topic, columns) is not columns:
                remark = f'Topic "{topic}" of {member} is passed over, since another file has one of that name.'
                survey.remarks += [remark] * (remark not in survey.remarks)
            elif not only:
                survey.topic_files.setdefault(topic, member)
        survey.columns.update(topics)
    return topics


def _read_start(survey: StoreSurvey, episode: Episode, member: str, label: str | None) -> dict[str, Columns]:
    """Each topic's columns, of its first rows if there are many."""
    pieces, total = defaultdict[str, list[Columns]](list), 0
    try:
        for piece in pieces_of(episode, member, Request(None, episode.group, label)):
            for topic, found in piece.items():
                if isinstance(found, str):
                    if topic not in survey.columns:
                        survey.left_out[topic] = _NO_ROWS if found == NOT_ASKED else found
                elif rows_in(found) and (topic not in pieces or total < SURVEYED_BYTES):
                    pieces[topic].append(_flat(found, survey.unread_fields.setdefault(topic, {})))
                    total += sum(column.nbytes for column in pieces[topic][-1].values())
                else:
                    survey.is_partial |= bool(rows_in(found))
            if total >= SURVEYED_BYTES and not member.lower().endswith((*forms.HDF5, ".npz")):
                survey.is_partial = True
                break
    except Damaged as damage:
        if not pieces:
            raise Rejected(UNREADABLE, damage.detail) from None
        survey.remarks.append(f"{damage.detail}, so it will be degraded.")
    for topic in pieces.keys() - survey.columns:
        survey.left_out.pop(topic, None)
    return {topic: _joined(some) for topic, some in pieces.items()}


def _flat(topic: Topic, unread: dict[str, str]) -> Columns:
    narrow = {}
    for name, array in topic.items():
        if isinstance(array, str) or array[:1].size > WIDEST_SURVEYED:
            unread[name] = array if isinstance(array, str) else f"it has {array[:1].size:,} values in a row"
        else:
            narrow[name] = array
    names = [*([CLOCK] if CLOCK in narrow else []), *fields_of(narrow)]
    return {name: column.copy() for name in names if (column := column_of(narrow, name)) is not None}


def _joined(pieces: list[Columns]) -> Columns:
    """Of the pieces that have all the columns of the first."""
    alike = [piece for piece in pieces if piece.keys() >= pieces[0].keys()]
    return {name: np.concatenate([piece[name] for piece in alike]) for name in pieces[0]}


def _candidates(survey: StoreSurvey, topic: str, columns: Columns, choices: Choices) -> list[Candidate]:
    """The clock that an earlier episode settled; or the format's own; or a column of times; or --rate."""
    known, clock = survey.streams.get(topic), None
    times = {name: one for name, one in columns.items() if one.dtype.kind in "Mm" or is_time_field(name)}
    if known and known.clock:
        clock = known.clock, known.clock_grounds
    elif CLOCK in columns:
        clock = Stream(topic, CLOCK, "ns"), "the format's own clock"
    elif dated := [name for name, one in times.items() if one.dtype.kind in "Mm"]:
        clock = Stream(topic, dated[0], "iso"), "dates and times"
    elif times and (found := candidates(as_chunk(times, topic, choices.dialect), topic)):
        return found
    elif choices.rate_hz:
        clock = Stream(topic, "", "ns", rate_hz=choices.rate_hz), "from --rate"
    t_ns = stamps_in(columns, clock[0], 0) if clock else None
    if clock is None or t_ns is None or (t_ns == NO_TIME).all():
        return []
    return [Candidate(*clock, np.sort(t_ns[t_ns != NO_TIME]), True)]


def is_time_field(name: str) -> bool:
    last = re.split(r"[/.]", name.removesuffix(".0"))[-1]
    return is_named_like_time(last) or is_named_like_time(last.removesuffix("s"))


def _is_chosen(topic: str, choices: Choices) -> bool:
    return not choices.topics or any(matches_topic(topic, pattern) for pattern in choices.topics)


def matches_topic(topic: str, pattern: str) -> bool:
    return topic == pattern or fnmatchcase(topic.lstrip("/"), pattern.lstrip("/"))


def _main_span(chosen: list[Candidate]) -> Span | None:
    """The median start and end, with each topic counting as much as it has rows."""
    if not chosen:
        return None
    weights, spans = np.array([len(one.t_ns) for one in chosen]), np.array([one.span for one in chosen])
    orders = spans.argsort(axis=0).T
    middles = [order[weights[order].cumsum().searchsorted(weights.sum() / 2)] for order in orders]
    return int(spans[middles[0], 0]), int(spans[middles[1], 1])


def _label_field(topic: str, columns: Columns, choices: Choices) -> str | None:
    """--label names a topic with a field "label", a topic and its field, or a field. Annotations need no flag."""
    if choices.labels:
        return None
    if not choices.label or matches_topic(topic, choices.label):
        is_labels = "label" in columns and (choices.label or topic == "labels" or columns["label"].dtype.kind == "O")
        return "label" if is_labels else None
    names = (f"{prefix}{field}" for prefix in ("", f"{topic}.", f"{topic.lstrip('/')}.") for field in columns)
    return next((field for name, field in zip(names, [*columns] * 3, strict=True) if name == choices.label), None)


def _add_topic(survey: StoreSurvey, stream: StreamSurvey, columns: Columns, label: str | None) -> None:
    assert stream.clock and stream.clock.topic
    if (stamps := stamps_in(columns, stream.clock, 0)) is None:
        return
    rows = np.flatnonzero(stamps != NO_TIME)
    rows = rows[np.argsort(stamps[rows], kind="stable")]
    t_ns, unread = stamps[rows], survey.unread_fields[stream.clock.topic]
    for name, column in columns.items():
        if name not in (CLOCK, label, *stream.clock.time_columns):
            if column.dtype.kind in "biuf":
                with np.errstate(invalid="ignore"):
                    stream.fields[name].add(survey.read, t_ns, column[rows].astype(np.float64))
            else:
                unread[name] = "it is another clock" if column.dtype.kind in "Mm" else "it holds text"
    stream.episodes.add(survey.read)
    steps_ns = np.diff(np.unique(t_ns)).astype(np.float64)
    stream.steps_s += [float(np.median(steps_ns)) / NS_PER_S] if len(steps_ns) else []
    stream.durations_s.append((int(t_ns[-1]) - int(t_ns[0])) / NS_PER_S)
    survey.keep_stamps(stream.name, t_ns)
    if label:
        stream.label = label
        stream.labelled.add(survey.read)
        for entry in as_text(columns[label]).fill_null("").value_counts().to_pylist():
            stream.labels[meaning := meaning_of(entry["values"])] += entry["counts"]
            stream.spellings.setdefault(meaning, entry["values"])


def _judge(survey: StoreSurvey, topic: str, columns: Columns, one: Candidate, main: Span, choices: Choices) -> None:
    """Note why a topic would make a poor stream. One that --topics names is kept all the same."""
    (first, last), length = one.span, main[1] - main[0]
    if 2 * (min(last, main[1]) - max(first, main[0])) < length:
        survey.optional.add(topic)
    why = None
    if topic in _ROS_HOUSEKEEPING:
        why = "it is ROS's own housekeeping"
    elif mixed := next(
        (name for name in _identifying(columns) if len(np.unique(columns[name].astype(bytes))) > 1), None
    ):
        why = f'its "{mixed}" changes between messages, so a field would mix several sources'
    elif first < main[0] - length or last > main[1] + length:
        why = f"it {in_words(one.span)}, far outside the rest"
    elif len(one.t_ns) < rows_in(columns):
        why = "some of its rows have no time"
    if why and choices.topics:
        remark = f'Topic "{topic}" is kept, although {why}.'
        survey.remarks += [remark] * (remark not in survey.remarks)
    elif why:
        survey.left_out.setdefault(topic, why)


def _identifying(columns: Mapping[str, NDArray[Any]]) -> list[str]:
    """The text fields of ROS messages that say what the numbers are of."""
    words = {name: name.rstrip("0123456789.").rpartition(".")[2] for name in columns}
    return [name for name, word in words.items() if word in _IDENTIFYING and columns[name].dtype.kind == "S"]


def _stream_name(topic: str) -> str:
    return "".join(c if c.isprintable() else " " for c in printable(topic)).strip("/") or ONLY_STREAM


def refuse_unknown_topics(survey: StoreSurvey, choices: Choices) -> None:
    known = sorted(survey.columns | survey.left_out.keys())
    for pattern in choices.topics:
        if not any(matches_topic(topic, pattern) for topic in known):
            raise Refused(f'--topics: no recording has a topic "{pattern}"; {nearest(pattern, known)}')
