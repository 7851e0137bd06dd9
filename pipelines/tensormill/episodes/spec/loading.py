"""Read a channel spec from JSON, TOML, YAML or a dict, and refuse a wrong one by naming the field."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias, cast

from tensormill import Refused
from tensormill.episodes.grid.windows import NS_PER_S, Windowing
from tensormill.episodes.spec.labels import LABEL_KEYS, NEWER_KEYS, parse_labels
from tensormill.episodes.spec.model import LONGEST_S, Channel, Labelling, Method, Spec
from tensormill.episodes.spec.paths import STREAM, PathPattern
from tensormill.episodes.spec.section import Section
from tensormill.episodes.spec.stream import STREAM_KEYS, Stream, parse_stream
from tensormill.episodes.spec.topic import parse_topic
from tensormill.tables import read_document
from tensormill.toolkit import path_of

SpecSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Spec

FORMATS = ("channels/1", "channels/2")

_NEWER_KEYS = ("tolerance_s", "episode_by", "paths")
_SPEC_KEYS = (
    "format", "hz", "window_s", "stride_s", "max_duration_s", "min_coverage", "streams", "labels", "channels",
    *_NEWER_KEYS,
)  # fmt: skip
_CHANNEL_KEYS = ("name", "stream", "field", "kind", "interp", "max_gap_s", "wrap")


def load_spec(spec: SpecSource) -> Spec:
    """A checked spec, from its file or from a dict of the same keys. Raises `Refused` if it is wrong."""
    if isinstance(spec, Spec):
        return spec
    if isinstance(spec, Mapping):
        return parse_spec(spec, "the spec")
    return parse_spec(read_document(path := path_of(spec), exact=True), str(path), path.parent)


def channel_names(spec: SpecSource) -> list[str]:
    """In the order of X's second axis."""
    return [channel.name for channel in load_spec(spec).channels]


def parse_spec(document: Mapping[str, Any], name: str, folder: Path = Path()) -> Spec:
    """`name` is for messages, and paths in the spec count from `folder`."""
    top = Section(name, document, _SPEC_KEYS)
    version = 1 + FORMATS.index(top.choice("format", FORMATS, FORMATS[0]))
    windowing, paths = _windowing(top), _paths(top)
    streams = _streams(top, paths, version)
    channels = tuple(_channel(top, number, entry, streams) for number, entry in enumerate(top.entries("channels"), 1))
    top.refuse_repeats("channels", [channel.name for channel in channels])
    for key, stream in streams.items():
        streams[key] = replace(stream, fields=tuple(dict.fromkeys(c.field for c in channels if c.stream == key)))
    is_extended = version > 1 or any(key in top for key in _NEWER_KEYS) or any(one.topic for one in streams.values())
    labels, classes, labelling = None, cast(tuple[str, ...], ()), Labelling()
    if "labels" in top:
        section = Section(f"{name}: labels", top.get("labels"), LABEL_KEYS)
        labels, classes, labelling = parse_labels(section, streams, paths)
        is_extended |= any(key in section for key in NEWER_KEYS)
        if labels and labels.name in streams and replace(labels, label=None) == streams[labels.name]:
            streams[labels.name], labels = labels, None
    has_limit = version == 1 or "max_duration_s" in top
    return Spec(
        windowing=windowing,
        max_duration_s=top.number("max_duration_s", LONGEST_S, "86400") if has_limit else None,
        min_coverage=top.number("min_coverage", 1, "0.8", zero=True),
        streams=streams,
        channels=channels,
        labels=labels,
        classes=classes,
        labelling=labelling,
        version=version,
        is_extended=is_extended,
        tolerance_ns=_tolerance_ns(top, windowing),
        episode_by=top.optional_text("episode_by"),
        paths=paths,
        folder=folder.absolute() if labelling.shared else Path(),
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


def _tolerance_ns(top: Section, windowing: Windowing) -> int:
    if 2 * (tolerance_s := top.number("tolerance_s", LONGEST_S, "0", zero=True)) * windowing.hz >= 1:
        top.refuse(f'"tolerance_s" must be under half a step of the grid, which is {float(0.5 / windowing.hz):.3g} s.')
    return int(tolerance_s * NS_PER_S)


def _paths(top: Section) -> PathPattern | None:
    if "paths" not in top:
        return None
    pattern = PathPattern(top.text("paths").removeprefix("./"))
    try:
        pattern.check()
    except Refused as error:
        top.refuse(f'"paths": {error}')
    return pattern


def _streams(top: Section, paths: PathPattern | None, version: int) -> dict[str, Stream]:
    """Where `paths` has the part {stream}, a stream's name serves as that of its file."""
    if not isinstance(entries := top.get("streams"), Mapping) or not entries:
        top.refuse('"streams" must name at least one stream, as in {"sensors": {"time": "t", "unit": "s"}}.')
    streams = {}
    for name, entry in entries.items():
        section = Section(f'{top.place}: stream "{name}"', entry, (*STREAM_KEYS, "topic", "required", "stamp_step_s"))
        section.printable(name)
        if "topic" in section:
            stream = parse_topic(section, name)
        elif paths and STREAM in paths.parts:
            stream = parse_stream(section.with_defaults(file=name + paths.suffix), name, needs_file=True)
        else:
            stream = parse_stream(section, name, needs_file=len(entries) > 1)
        step_ns = int(section.number("stamp_step_s", LONGEST_S, "0", zero=True) * NS_PER_S)
        streams[name] = replace(stream, required=section.flag("required", True), stamp_step_ns=step_ns)
    if not any(stream.required or (stream.topic and version > 1) for stream in streams.values()):
        top.refuse('none of the "streams" is required. Give one of them "required": true.')
    return streams


def _channel(top: Section, number: int, entry: Any, streams: Mapping[str, Stream]) -> Channel:
    called = f'"{entry["name"]}"' if isinstance(entry, Mapping) and "name" in entry else number
    section = Section(f"{top.place}: channel {called}", entry, _CHANNEL_KEYS)
    name, stream = section.printable(section.text("name")), section.text("stream")
    if stream not in streams:
        top.refuse(f'channel "{name}" reads stream "{stream}", which is not defined (streams: {", ".join(streams)})')
    method = section.choice("kind", ("gauge", "counter"))
    if method == "gauge":
        method = section.choice("interp", ("linear", "previous", "mean", "resample"))
    elif "interp" in section:
        section.refuse('a counter has no "interp". Remove it, or make the channel a gauge.')
    max_gap_s = section.number("max_gap_s", 2**63 // NS_PER_S, "0" if method == "mean" else None, zero=True)
    if method == "counter" and "wrap" in section:
        section.refuse('a counter has no "wrap". Remove it, or make the channel a gauge.')
    wrap = section.interval("wrap") if "wrap" in section else None
    return Channel(name, stream, section.text("field"), cast(Method, method), int(max_gap_s * NS_PER_S), wrap)
