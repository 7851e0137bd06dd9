"""A stream of the spec that is a topic of a recording."""

from dataclasses import replace

from tensormill.episodes.readers.contract import CLOCK
from tensormill.episodes.spec.section import Section
from tensormill.episodes.spec.stream import Stream, parse_stream


def parse_topic(section: Section, name: str) -> Stream:
    """Without `time` or `rate_hz`, it has the format's own clock. A column of dates or ROS stamps needs no `unit`."""
    if "time" in section:
        section = section.with_defaults(unit="iso")
    elif "rate_hz" not in section:
        if "unit" in section:
            section.refuse('"unit" is that of the column "time". Give both, or neither for the format\'s own clock.')
        section = section.with_defaults(time=CLOCK, unit="ns")
    return replace(parse_stream(section, name, needs_file=False), topic=section.text("topic"))
