"""The `labels` section of a spec: where the labels are, and which classes they name."""

import json
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from tensormill.episodes.spec.model import Labelling, Stream
from tensormill.episodes.spec.paths import PathPattern
from tensormill.episodes.spec.section import Section
from tensormill.episodes.spec.stream import STREAM_KEYS, parse_stream
from tensormill.episodes.spec.topic import parse_topic

NEWER_KEYS = ("topic", "from_path", "start", "end", "default", "episode", "required", "origin")
LABEL_KEYS = (*STREAM_KEYS, "stream", "field", "classes", *NEWER_KEYS)


def parse_labels(
    section: Section, streams: Mapping[str, Stream], paths: PathPattern | None
) -> tuple[Stream | None, tuple[str, ...], Labelling]:
    """The table or topic that holds an episode's own labels, which may be one of the streams; the classes; the rest."""
    classes = tuple(_class_name(section, entry) for entry in section.entries("classes"))
    section.refuse_repeats("classes", classes)
    default = _class_name(section, section.get("default")) if "default" in section else None
    if default is not None and default not in classes:
        section.refuse(f'the "default" "{default}" is not among the "classes". Add it to them.')
    labelling = Labelling(
        default=-1 if default is None else classes.index(default),
        end=section.optional_text("end"),
        required=section.flag("required", True),
        from_start=section.choice("origin", ("clock", "episode"), "clock") == "episode",
    )
    sources = [key for key in ("stream", "from_path", "topic" if "topic" in section else "file") if key in section]
    if len(sources) != 1:
        section.refuse(
            'give either "file", for a file of phase changes, or "stream", for a column of a stream, '
            'or "topic", or "from_path".'
        )
    for key in ("start", "end", "episode"):
        if key in section and sources != ["file"]:
            section.refuse(f'"{key}" names a column of a "file" of labels. Remove it, or give a "file".')
    if labelling.from_start and sources[0] in ("stream", "from_path"):
        section.refuse('"origin" is for labels with times of their own, in a "file" or a "topic". Remove it.')
    if "from_path" in section:
        if paths is None:
            section.refuse('"from_path" names a part of "paths", which the spec lacks. Add "paths".')
        return None, classes, replace(labelling, from_path=section.choice("from_path", paths.parts))
    field = section.text("field")
    if "stream" in section:
        return replace(streams[section.choice("stream", streams)], label=field), classes, labelling
    if "topic" in section:
        return replace(parse_topic(section, "labels"), label=field), classes, labelling
    own = replace(_file_of_labels(section), label=field)
    if "episode" in section:
        return None, classes, replace(labelling, shared=own, episode=section.text("episode"))
    same = (one for one in streams.values() if (one.file, one.time, one.unit) == (own.file, own.time, own.unit))
    is_apart = labelling.end or labelling.from_start
    return own if is_apart else replace(next(same, own), label=field), classes, labelling


def _file_of_labels(section: Section) -> Stream:
    """A table for all episodes may have no times: then each row labels a whole episode."""
    if "start" in section and "time" in section:
        section.refuse('"start" and "time" name the same column. Give one of them.')
    if "start" in section or "end" in section:
        return parse_stream(
            section.with_defaults(time=section.get("time" if "time" in section else "start")), "labels", needs_file=True
        )
    if "episode" in section and "time" not in section:
        return replace(parse_stream(section.with_defaults(time="-", unit="ns"), "labels", needs_file=True), time="")
    return parse_stream(section, "labels", needs_file=True)


def _class_name(section: Section, entry: Any) -> str:
    if not isinstance(entry, str | int | float | Decimal):
        section.refuse(f'each of "classes" must be text or a number, not {entry!r:.40}.')
    return section.printable(json.dumps(entry) if isinstance(entry, bool) else str(entry))
