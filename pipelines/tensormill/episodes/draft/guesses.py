"""From a survey of the store to a spec, and to the sentences that say how it was guessed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import median_low
from typing import Any

from tensormill import Refused
from tensormill.episodes.draft.channel_guess import CONSTANT, channel_name, guess_channels, why_left_out
from tensormill.episodes.draft.choices import Choices
from tensormill.episodes.draft.finding import shared_labels_in
from tensormill.episodes.draft.grid_guess import guess_grid, guess_rate
from tensormill.episodes.draft.label_guess import guess_labels
from tensormill.episodes.draft.store_survey import survey_store
from tensormill.episodes.draft.stream_survey import StreamSurvey
from tensormill.episodes.draft.survey import LABELS, StoreSurvey
from tensormill.episodes.draft.table_keys import clock_in_words, stream_keys
from tensormill.episodes.draft.trial import try_draft
from tensormill.episodes.draft.wording import listed, some
from tensormill.episodes.readers.contract import CLOCK
from tensormill.episodes.spec.loading import FORMATS
from tensormill.episodes.spec.stream import format_of
from tensormill.episodes.store import forms

_TWIN = "it changes exactly with the label, so it would give the label away"


def draft_for(store: Path, choices: Choices) -> tuple[dict[str, Any], list[str]]:
    """A spec that has been tried on a few episodes, and the sentences that say what was guessed and what came of it."""
    choices = replace(choices, labels=choices.labels or shared_labels_in(store, choices.dialect))
    survey = survey_store(store, choices)
    spec, said = draft_spec(survey, choices, set())
    trial = try_draft(spec, survey.found, choices)
    if trial.twins and len(trial.twins) < len(spec["channels"]):
        spec, said = draft_spec(survey, choices, trial.twins)
        trial = try_draft(spec, survey.found, choices)
    return spec, [*said, *trial.sentences]


def draft_spec(survey: StoreSurvey, choices: Choices, twins: set[str]) -> tuple[dict[str, Any], list[str]]:
    """`twins` are the names of channels to leave out because they repeat the label."""
    hosts = len({one.host_id for one in survey.found})
    said = [f"Read {survey.read:,} of {some(len(survey.found))}, from {some(hosts, 'host')}."]
    if by := survey.episode_by:
        said.append(f'Each {"group" if "*" in by else "value of"} "{by}" is an episode of its own.')
    said += [*(f"Not read: {problem}" for problem in survey.problems[:5]), *survey.remarks[:10]]
    streams, left_out, topics_left_out = _usable(survey, choices)
    hz = choices.hz or guess_rate(streams or survey.streams, said)
    tables, channels, required = {}, list[dict[str, Any]](), _required(streams, survey, said)
    for name, stream in streams.items():
        said.append(f'Stream "{name}", in {some(len(stream.episodes))}: {_clock_in_words(stream)}')
        tables[name] = _keys_of(stream, survey, said) | {"required": name in required}
        prefix = f"{name}." if len(streams) > 1 and _topic_of(stream) != "/" else ""
        left_out[name] |= {field: _TWIN for field in stream.fields if channel_name(stream, field, prefix) in twins}
        channels += guess_channels(stream, left_out[name], hz, prefix, said)
    said += _topics_in_words(topics_left_out)
    if not channels:
        raise Refused("no column but the time holds numbers, so there is no channel to draft.\n" + "\n".join(said))
    spec = {"format": FORMATS[-1], **guess_grid(survey, streams, hz, choices, said), "min_coverage": 0.8}
    spec |= {"episode_by": survey.episode_by} if survey.episode_by else {}
    spec |= ({"paths": choices.paths.text} if choices.paths else {}) | {"streams": tables}
    if labels := guess_labels(survey, tables, lambda stream: _keys_of(stream, survey, said), choices, said):
        spec["labels"] = labels
    return spec | {"channels": channels}, said


def _usable(
    survey: StoreSurvey, choices: Choices
) -> tuple[dict[str, StreamSurvey], dict[str, dict[str, str]], dict[str, str]]:
    """The streams to draft, why each one's other fields are left out, and why the other topics are."""
    streams, fields, topics = {}, dict[str, dict[str, str]](), dict(survey.left_out)
    candidates = {name: one for name, one in survey.streams.items() if _topic_of(one) not in topics}
    for name, stream in candidates.items():
        found = {field: why_left_out(field, one, stream) for field, one in stream.fields.items()}
        found |= {field: "it names the episode" for field in stream.fields if field == survey.episode_by}
        fields[name] = survey.unread_fields.get(_topic_of(stream) or "", {}) | {
            f: why for f, why in found.items() if why
        }
    varying = {e for name, one in candidates.items() if one.fields.keys() - fields[name].keys() for e in one.episodes}
    for name, stream in candidates.items():
        topic = _topic_of(stream)
        if (
            topic
            and (choices.topics or varying.isdisjoint(stream.episodes))
            and not stream.fields.keys() - fields[name].keys()
        ):
            fields[name] = {field: why for field, why in fields[name].items() if why != CONSTANT}
        is_labels = name == LABELS or (topic and stream.label == "label" and stream.fields.keys() <= {"duration"})
        if not is_labels and (not topic or stream.fields.keys() - fields[name].keys()):
            streams[name] = stream
        elif topic and not stream.label:
            topics[topic] = "it has no numbers that vary"
    return streams, fields, topics


def _required(streams: Mapping[str, StreamSurvey], survey: StoreSurvey, said: list[str]) -> set[str]:
    """Those that the most episodes have. Recordings of different kinds have no topic in common, and require none."""
    most = max((len(stream.episodes) for stream in streams.values()), default=0)
    common = {name for name, stream in streams.items() if len(stream.episodes) == most}
    if any(map(_topic_of, streams.values())) and any(
        stream.episodes - streams[min(common)].episodes for stream in streams.values()
    ):
        said.append(
            "The recordings have different topics, so each is masked where it lacks one. --topics chooses one kind."
        )
        return set()
    return {name for name in common if _topic_of(streams[name]) not in survey.optional} or common


def _topic_of(stream: StreamSurvey) -> str | None:
    return stream.clock.topic if stream.clock else None


def _keys_of(stream: StreamSurvey, survey: StoreSurvey, said: list[str]) -> dict[str, Any]:
    """A file is named if episodes agree on its name. The format binds only .tar.zst archives."""
    assert stream.clock
    if stream.clock.topic:
        file = {"file": name} if (name := survey.topic_files.get(stream.clock.topic)) else {}
        return file | {"topic": stream.clock.topic} | ({} if stream.clock.time == CLOCK else stream_keys(stream)[0])
    files = [file for file, _ in stream.files.most_common() if file]
    keys, sentences = stream_keys(stream)
    said += sentences
    table = {"file": files[0] if len(set(map(forms.likeness, files))) == 1 else None, **keys}
    if survey.suffixes and stream.name != LABELS:
        table["suffix"] = min(survey.suffixes) if len(survey.suffixes) == 1 else sorted(survey.suffixes)
    if survey.has_native:
        table |= {"format": format_of(files[0]) if files else None, "delimiter": stream.delimiter}
    return {key: value for key, value in table.items() if value is not None}


def _clock_in_words(stream: StreamSurvey) -> str:
    assert stream.clock
    if stream.clock.time != CLOCK:
        return clock_in_words(stream)
    pace = f", with a row every {median_low(stream.steps_s):.4g} s" if stream.steps_s else ""
    return f"its time is {stream.clock_grounds}{pace}."


def _topics_in_words(left_out: Mapping[str, str]) -> list[str]:
    by_reason = defaultdict(list)
    for topic, why in left_out.items():
        by_reason[why].append(topic)
    lines = [f"  {listed(sorted(topics), 24)}: {why}." for why, topics in by_reason.items()]
    return [f"Left out {some(len(left_out), 'topic')}; --topics chooses which to take.", *lines] if lines else []
