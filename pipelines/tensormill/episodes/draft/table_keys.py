"""From the survey of a stream's tables to its keys in the spec, and to the sentences that explain them."""

import re
from dataclasses import asdict
from fractions import Fraction
from statistics import median
from typing import Any

from tensormill.episodes.draft.stream_survey import StreamSurvey


def stream_keys(survey: StreamSurvey) -> tuple[dict[str, Any], list[str]]:
    """How to read the stream, and a sentence for each guess but that of the clock."""
    clock, said = survey.clock, []
    assert clock
    keys: dict[str, Any] = {"time": list(clock.time_parts) or clock.time, "unit": clock.unit, "date": clock.date}
    if clock.rate_hz:
        keys = {"rate_hz": _exact(clock.rate_hz)}
    elif clock.time_format:
        keys |= {"time_format": clock.time_format}
    if survey.unnamed_columns:
        keys["columns"] = survey.unnamed_columns
        said.append('There is no header, so the columns are numbered. "columns" in the spec can rename them.')
    elif survey.heading_lines is not None:
        keys["layout"] = "logger"
    if survey.heading_lines is not None:
        said.append(f"It is read as a logger's table, whose rows start on line {survey.heading_lines + 1:,}.")
    if zone := re.search(r"(?i)(?:GMT|UTC) ?([-+]\d\d?(?::?\d\d)?)", " ".join(clock.time_columns)):
        said.append(
            f'Its times are read as written, although the header says "{zone[0]}". If labels or other streams are in '
            f'another zone, add "utc_offset": "{zone[1]}" to this one.'
        )
    if survey.unread_times:
        said.append(f"{survey.unread_times:,} broken or untimed rows are dropped. The first: {survey.first_unread}.")
    if (coarse := survey.coarse_stamps) and survey.name != "labels":
        step_s = _exact(Fraction(coarse.step_ns, 10**9))
        shared = f"About {coarse.rows_each:,} rows share each stamp"
        if coarse.is_one_source:
            keys["stamp_step_s"] = step_s
            said.append(f"{shared}, so they are spread evenly over the {step_s} s that follow it.")
        else:
            said.append(
                f"WARNING: {shared.lower()}, and only the last is kept. If they are of several devices, give "
                f'--episode-by. If they follow one another, add "stamp_step_s": {step_s} to the stream, and raise "hz".'
            )
    if survey.missing.counts:
        keys["missing"] = survey.missing.for_spec()
        said += survey.missing.in_words()
    if survey.merged_labels:
        keys["label_case"] = "lower"
        spellings = " and ".join(f'"{label}"' for label in survey.merged_labels[:4])
        said.append(f"Labels such as {spellings} differ only in letter case, so all are read in lower case.")
    if survey.accounting_cell:
        keys["negatives"] = "accounting"
        said.append(f'Cells such as "{survey.accounting_cell}" are read as negative numbers.')
    for name, field in survey.fields.items():
        if 0 < field.unreadable < field.samples:
            example = f'"{field.first_unreadable:.40}"'
            said.append(
                f'"{name}" has no sample where it is not a number: {field.unreadable:,} cells, such as {example}.'
            )
    if survey.calendar_columns:
        said.append(
            "These are left out as parts of the date: " + ", ".join(f'"{c}"' for c in survey.calendar_columns) + "."
        )
    keys |= asdict(clock.dialect)
    keys["decimal"] = keys["decimal"] or survey.marks.needed
    said += survey.marks.in_words()
    return {key: value for key, value in keys.items() if value is not None}, [f"  {line}" for line in said]


def clock_in_words(survey: StreamSurvey) -> str:
    assert survey.clock
    if survey.clock.rate_hz:
        rate_hz = float(survey.clock.rate_hz)
        return f"it has no time, so its rows are counted at {rate_hz:,.8g} Hz ({survey.clock_grounds})."
    columns = ", ".join(f'"{column}"' for column in survey.clock.time_parts or [survey.clock.time])
    pace = f", with a row every {median(survey.steps_s):.4g} s" if survey.steps_s else ""
    return f"its time is {columns} ({survey.clock_grounds}){pace}."


def _exact(number: Fraction) -> int | float | str:
    if number.denominator == 1:
        return number.numerator
    return float(number) if Fraction(repr(float(number))) == number else str(number)
