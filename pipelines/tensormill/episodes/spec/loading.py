"""Read a channel spec from JSON, TOML, YAML or a dict, and refuse a wrong one by naming the field."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeAlias, cast

from tensormill.episodes.grid.windows import NS_PER_S, Windowing
from tensormill.episodes.spec.model import Channel, Method, Spec
from tensormill.episodes.spec.section import Section
from tensormill.episodes.spec.stream import STREAM_KEYS, Stream, parse_stream
from tensormill.tables import read_document

SpecSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Spec

FORMAT = "channels/1"
LONGEST_S = 9_000_000
"""Under 2^53 ns, so that float64 holds every time after t0 exactly."""

_SPEC_KEYS = ("format", "hz", "window_s", "stride_s", "max_duration_s", "min_coverage", "streams", "labels", "channels")
_CHANNEL_KEYS = ("name", "stream", "field", "kind", "interp", "max_gap_s")


def load_spec(spec: SpecSource) -> Spec:
    """A checked spec, from its file or from a dict of the same keys. Raises `Refused` if it is wrong."""
    if isinstance(spec, Spec):
        return spec
    if isinstance(spec, Mapping):
        return parse_spec(spec, "the spec")
    return parse_spec(read_document(Path(spec), exact=True), os.fspath(spec))


def channel_names(spec: SpecSource) -> list[str]:
    """In the order of X's second axis."""
    return [channel.name for channel in load_spec(spec).channels]


def parse_spec(document: Mapping[str, Any], name: str) -> Spec:
    top = Section(name, document, _SPEC_KEYS)
    top.choice("format", [FORMAT], FORMAT)
    windowing, streams = _windowing(top), _streams(top)
    channels = tuple(_channel(top, number, entry, streams) for number, entry in enumerate(top.entries("channels"), 1))
    _refuse_repeats(top, "channels", [channel.name for channel in channels])
    for key, stream in streams.items():
        streams[key] = replace(stream, fields=tuple(dict.fromkeys(c.field for c in channels if c.stream == key)))
    labels, classes = None, cast(tuple[str, ...], ())
    if "labels" in top:
        section = Section(f"{name}: labels", top.get("labels"), (*STREAM_KEYS, "stream", "field", "classes"))
        labels, classes = _labels(section, streams), _classes(section)
        if labels.name in streams and labels.file == streams[labels.name].file:
            streams[labels.name], labels = labels, None
    return Spec(
        windowing=windowing,
        max_duration_s=top.number("max_duration_s", LONGEST_S, "86400"),
        min_coverage=top.number("min_coverage", 1, "0.8", zero=True),
        streams=streams,
        channels=channels,
        labels=labels,
        classes=classes,
    )


def with_windows(spec: Spec, **overrides: Any) -> Spec:
    """The spec with those of hz, window_s and stride_s that are given and not None."""
    hz, window_points, stride_points = spec.windowing.hz, spec.windowing.window_points, spec.windowing.stride_points
    values = {"hz": hz, "window_s": window_points / hz, "stride_s": stride_points / hz}
    values |= {key: value for key, value in overrides.items() if value is not None}
    return replace(spec, windowing=_windowing(Section("tensor_windows", values, _SPEC_KEYS)))


def _windowing(section: Section) -> Windowing:
    hz = section.number("hz", NS_PER_S)

    def points(key: str) -> int:
        if (count := section.number(key, LONGEST_S) * hz).denominator != 1:
            section.refuse(f'"{key}" times "hz" must be a whole number of grid points, not {float(count):.10g}.')
        return count.numerator

    return Windowing(hz, points("window_s"), points("stride_s"))


def _streams(top: Section) -> dict[str, Stream]:
    if not isinstance(entries := top.get("streams"), Mapping) or not entries:
        top.refuse('"streams" must name at least one stream, as in {"sensors": {"time": "t", "unit": "s"}}.')
    streams = {}
    for name, entry in entries.items():
        section = Section(f'{top.place}: stream "{name}"', entry, (*STREAM_KEYS, "required"))
        stream = parse_stream(section, _printable(section, name), needs_file=len(entries) > 1)
        streams[name] = replace(stream, required=section.flag("required", True))
    if not any(stream.required for stream in streams.values()):
        top.refuse('none of the "streams" is required. Give one of them "required": true.')
    return streams


def _labels(section: Section, streams: Mapping[str, Stream]) -> Stream:
    """The table that holds the labels: one of the streams, or a file of their own."""
    field = section.text("field")
    if ("stream" in section) == ("file" in section):
        section.refuse('give either "file", for a file of phase changes, or "stream", for a column of a stream.')
    if "stream" in section:
        return replace(streams[section.choice("stream", streams)], label=field)
    own = parse_stream(section, "labels", needs_file=True)
    same = (one for one in streams.values() if (one.file, one.time, one.unit) == (own.file, own.time, own.unit))
    return replace(next(same, own), label=field)


def _classes(section: Section) -> tuple[str, ...]:
    names = []
    for entry in section.entries("classes"):
        if not isinstance(entry, str | int | float | Decimal):
            section.refuse(f'each of "classes" must be text or a number, not {entry!r:.40}.')
        names.append(_printable(section, json.dumps(entry) if isinstance(entry, bool) else str(entry)))
    _refuse_repeats(section, "classes", names)
    return tuple(names)


def _channel(top: Section, number: int, entry: Any, streams: Mapping[str, Stream]) -> Channel:
    called = f'"{entry["name"]}"' if isinstance(entry, Mapping) and "name" in entry else number
    section = Section(f"{top.place}: channel {called}", entry, _CHANNEL_KEYS)
    name, stream = _printable(section, section.text("name")), section.text("stream")
    if stream not in streams:
        top.refuse(f'channel "{name}" reads stream "{stream}", which is not defined (streams: {", ".join(streams)})')
    method = section.choice("kind", ("gauge", "counter"))
    if method == "gauge":
        method = section.choice("interp", ("linear", "previous", "mean"))
    elif "interp" in section:
        section.refuse('a counter has no "interp". Remove it, or make the channel a gauge.')
    max_gap_s = section.number("max_gap_s", 2**63 // NS_PER_S, "0" if method == "mean" else None, zero=True)
    return Channel(name, stream, section.text("field"), cast(Method, method), int(max_gap_s * NS_PER_S))


def _printable(section: Section, name: Any) -> str:
    """Zero-width joiners and non-joiners pass: Persian, Indic scripts and emoji are spelled with them."""
    if not isinstance(name, str) or not name or not name.translate({0x200C: " ", 0x200D: " "}).isprintable():
        section.refuse(f"{name!r} cannot be a name. Use printable text.")
    return name


def _refuse_repeats(section: Section, key: str, names: Sequence[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            section.refuse(f'two of the "{key}" are named "{name}". Give each a name of its own.')
        seen.add(name)
