from datetime import UTC, datetime, timedelta, timezone

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensormill.tables.dates import parse_stamps
from tensormill.tables.numbers import parse_integers, parse_numbers

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ZONES = st.integers(-56, 56).map(lambda quarters: timezone(timedelta(minutes=15 * quarters)))
SPELLINGS = [
    ("%Y-%m-%dT%H:%M:%S.%f%z", None),
    ("%Y/%m/%d %H:%M:%S,%f %z", None),
    ("%d.%m.%Y %H:%M:%S.%f%z", "dmy"),
    ("%m/%d/%Y %I:%M:%S.%f %p %z", "mdy"),
    ("%a, %d %b %Y %H:%M:%S.%f %z", None),
    ("%B %d, %Y %H:%M:%S.%f%z", None),
]


@given(st.lists(st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1), timezones=ZONES)), st.sampled_from(SPELLINGS))
def test_stamps_agree_with_datetime(moments, spelling):
    text = pa.array([moment.strftime(spelling[0]) for moment in moments], pa.string())
    expected = [(moment - EPOCH) // timedelta(microseconds=1) * 1000 for moment in moments]
    assert parse_stamps(text, spelling[1]).values.tolist() == expected


@pytest.mark.parametrize("cell", ["2026-02-30", "2026-01-01 24:61", "9999-01-01", "13:00 pm", "soon", "20260101"])
def test_what_is_no_date_is_unreadable(cell):
    assert parse_stamps(pa.array([cell]), None).unreadable.tolist() == [True]


@given(st.lists(st.floats(allow_nan=False)), st.sampled_from(["{!r}", "{:,.3f}", "{:+.5E}"]))
def test_numbers_agree_with_float_under_either_mark(numbers, style):
    cells = [style.format(number) for number in numbers]
    expected = [float(cell.replace(",", "")) for cell in cells]
    swapped = [cell.translate(str.maketrans(".,", ",.")) for cell in cells]
    assert parse_numbers(pa.array(cells, pa.string()), "point").values.tolist() == expected
    assert parse_numbers(pa.array(swapped, pa.string()), "comma").values.tolist() == expected


@given(st.lists(st.integers(-(2**63), 2**63 - 1)), st.sampled_from(["{}", "{:,}", "{}.0"]))
def test_integers_never_pass_through_a_float(numbers, style):
    assert parse_integers(pa.array(map(style.format, numbers), pa.string()), "point").values.tolist() == numbers


@given(
    st.lists(st.datetimes(datetime(1969, 1, 1), datetime(2068, 12, 31), timezones=ZONES)),
    st.sampled_from(["%Y%m%d%H%M%S%f%z", "%a %b %d %I:%M:%S.%f %p %z %Y", "%y-%j %H%M%S,%f %z", "%G-W%V-%uT%T.%f%z"]),
)
def test_a_time_format_reads_what_strftime_wrote(moments, time_format):
    text = pa.array([moment.strftime(time_format) for moment in moments], pa.string())
    expected = [(moment - EPOCH) // timedelta(microseconds=1) * 1000 for moment in moments]
    assert parse_stamps(text, None, time_format=time_format).values.tolist() == expected
