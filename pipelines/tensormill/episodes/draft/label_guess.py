"""Draft the `labels` of a spec, from wherever the survey found them."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from tensormill import Refused
from tensormill.episodes.draft.choices import Choices
from tensormill.episodes.draft.label_survey import SharedLabelsSurvey
from tensormill.episodes.draft.stream_survey import StreamSurvey
from tensormill.episodes.draft.survey import LABELS, StoreSurvey
from tensormill.episodes.draft.table_keys import stream_keys
from tensormill.episodes.draft.wording import some
from tensormill.episodes.grid.clocks import in_words
from tensormill.episodes.grid.labels import meaning_of
from tensormill.episodes.store import forms
from tensormill.episodes.store.forms import is_in_bucket
from tensormill.episodes.streams.label_tables import EVERY_EPISODE
from tensormill.toolkit import nearest

_MOST_CLASSES = 1000
_USUAL_DEFAULT = "normal"


def guess_labels(
    survey: StoreSurvey,
    streams: Mapping[str, Any],
    keys_of: Callable[[StreamSurvey], dict[str, Any]],
    choices: Choices,
    said: list[str],
) -> dict[str, Any] | None:
    """From --labels, or a part of --paths, or the stream with the --label column, or else a file or topic of labels.

    `streams` are those that the spec has, and `keys_of` gives the keys of a stream's section.
    """
    part = choices.label or "label"
    if survey.shared_labels:
        where, counted = _shared(survey.shared_labels, choices, said)
    elif choices.paths and part in choices.paths.parts:
        where, counted = {"from_path": part}, _counted(part, Counter(one.parts[part] for one in survey.found))
        said.append(f'Labels are the part "{part}" of each path. Their episodes: {_shown(_classes(counted))}.')
    elif holder := _holder(survey, choices):
        where, counted = _own(holder, survey, streams, keys_of, said), holder
    else:
        said.append("There are no labels, so y will be -1. If a column holds them, name it with --label.")
        return None
    if survey.labels_from_start and "file" in where:
        said.append("  They miss the streams' clock, so their times are counted from each episode's start. Check that.")
        where |= {"origin": "episode"}
    classes = list(_classes(counted))
    default = choices.default_label or (
        _USUAL_DEFAULT if "end" in where and (len(classes) == 1 or _USUAL_DEFAULT in classes) else None
    )
    if default:
        said.append(f'  Outside them, the label is "{default}".')
        where, classes = where | {"default": default}, [default] * (default not in classes) + classes
    said += ["  Outside them, y is -1. --default-label names a class for that time."] * ("end" in where and not default)
    if set(choices.earlier_classes) <= set(classes) and choices.earlier_classes:
        said.append("  The classes of the spec that this replaces keep their numbers.")
        classes = list(dict.fromkeys([*choices.earlier_classes, *classes]))
    return where | {"classes": classes}


def _holder(survey: StoreSurvey, choices: Choices) -> StreamSurvey | None:
    holders = sorted(
        (s for s in survey.streams.values() if s.label), key=lambda s: (s.name == LABELS, -len(s.labelled))
    )
    topics = [one.clock.topic for one in holders if one.clock and one.clock.topic]
    if choices.label and len(topics) > 1:
        raise Refused(
            f'--label "{choices.label}" is in {len(topics)} topics. Name one, as in "{topics[0]}.{choices.label}".'
        )
    if (
        choices.label
        and not topics
        and forms.likeness(holders[0].label or "" if holders else "") != forms.likeness(choices.label)
    ):
        fields = [
            f"{s.name}.{field}" for s in survey.streams.values() if s.clock and s.clock.topic for field in s.fields
        ]
        known = [*sorted(survey.columns), *fields]
        raise Refused(f'--label "{choices.label}": no table has that column; {nearest(choices.label, known)}')
    return holders[0] if holders else None


def _own(
    stream: StreamSurvey,
    survey: StoreSurvey,
    streams: Mapping[str, Any],
    keys_of: Callable[[StreamSurvey], dict[str, Any]],
    said: list[str],
) -> dict[str, Any]:
    rows = _shown(_classes(stream))
    said.append(f'Labels are "{stream.label}" of "{stream.name}", in {some(len(stream.labelled))}. Their rows: {rows}.')
    if stream.labels[None]:
        said.append(f"  {stream.labels[None]:,} rows have none, and keep the label before them.")
    if stream.name in streams:
        return {"stream": stream.name, "field": stream.label}
    assert stream.clock
    keys = keys_of(stream)
    clock = stream.clock_grounds if "time" not in keys else f'"{stream.clock.time}" ({stream.clock_grounds})'
    said.append(f"  Their time is {clock}{_ranges(survey, stream.name, streams)}.")
    if "topic" in keys and len(stream.labelled) < survey.read:
        keys["required"] = False
    return _as_intervals(keys, survey.label_end) | {"field": stream.label}


def _ranges(survey: StoreSurvey, name: str, streams: Mapping[str, Any]) -> str:
    for stamps in survey.stamps.values():
        if name in stamps and (others := [t_ns for other, t_ns in stamps.items() if other in streams]):
            labels, span = stamps[name], (min(int(t[0]) for t in others), max(int(t[-1]) for t in others))
            own = in_words((int(labels[0]), int(labels[-1])), "run")
            return f". In one episode they {own}, and its streams {in_words(span, 'run')}"
    return ""


def _shared(shared: SharedLabelsSurvey, choices: Choices, said: list[str]) -> tuple[dict[str, Any], StreamSurvey]:
    texts = shared.chunk.text(shared.field).fill_null("").to_pylist()
    counted = _counted(shared.field, Counter(texts))
    whose = "every episode" if shared.episode == EVERY_EPISODE else f'the episodes that "{shared.episode}" names'
    said.append(f'Labels are "{shared.field}" of {shared.path}, for {whose}. Their rows: {_shown(_classes(counted))}.')
    where: dict[str, Any] = {
        "file": _named_from(choices.folder, shared.path),
        "episode": shared.episode,
    }
    if shared.clock:
        counted.clock, counted.clock_grounds = shared.clock
        until = f' to "{shared.end}"' if shared.end else ""
        said.append(f'  Their time is "{counted.clock.time}"{until} ({counted.clock_grounds}).')
        where |= _as_intervals(stream_keys(counted)[0], shared.end)
    return where | {"field": shared.field}, counted


def _as_intervals(keys: dict[str, Any], end: str | None) -> dict[str, Any]:
    return {"start" if key == "time" else key: value for key, value in keys.items()} | {"end": end} if end else keys


def _counted(column: str, texts: Counter[str]) -> StreamSurvey:
    stream = StreamSurvey(LABELS)
    stream.label = column
    for text, count in texts.items():
        stream.labels[meaning := meaning_of(text)] += count
        stream.spellings.setdefault(meaning, text)
    return stream


def _classes(stream: StreamSurvey) -> dict[str, int]:
    """Each one's rows. Numbers come first and in order, so that labels 0, 1, 2 give y 0, 1, 2."""
    numbers = sorted(meaning for meaning in stream.labels if isinstance(meaning, Decimal))
    texts = sorted(meaning for meaning in stream.labels if isinstance(meaning, str))
    meanings: list[Decimal | str] = [*numbers, *texts]
    if not 0 < len(meanings) <= _MOST_CLASSES:
        raise Refused(
            f'column "{stream.label}" has {len(meanings):,} different values. Give --label a column of classes.'
        )
    names = [stream.spellings[meaning].removesuffix(".0").removesuffix(",0") for meaning in numbers]
    names += [stream.spellings[meaning] for meaning in texts]
    return {name: stream.labels[meaning] for name, meaning in zip(names, meanings, strict=True)}


def _shown(classes: Mapping[str, int]) -> str:
    return ", ".join(f'"{name}" ({rows:,})' for name, rows in list(classes.items())[:20])


def _named_from(folder: Path, path: Path) -> str:
    return str(path) if is_in_bucket(path) else Path(os.path.relpath(path, folder)).as_posix()
