"""Tables as loggers and instruments write them, from `init` to windows."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tensormill import Refused, cli
from tensormill.episodes import load_spec, open_episode, tensor_windows

ROWS = 48
X = [round(10 + np.sin(k), 2) for k in range(ROWS)]
START = datetime(2026, 3, 14, 22, 0, tzinfo=UTC)
START_NS = int(START.timestamp()) * 10**9


def at(k):
    return START + timedelta(minutes=30 * k)


def table(heading, row):
    return heading + "\n" + "".join(row(k, x) + "\n" for k, x in enumerate(X))


@pytest.fixture
def draft(tmp_path, capsys):
    """The drafted spec, what `init` said, and the windows. With another exit code, only the message."""

    def run(content, *flags, name="a.csv", expect=0):
        (tmp_path / "logs").mkdir(exist_ok=True)
        (tmp_path / "logs" / name).write_text(content, encoding="utf-8")
        code = cli.run(["init", "episodes", str(tmp_path / "logs"), "--out", str(tmp_path / "c.json"), *flags])
        said = capsys.readouterr()
        assert code == expect, said.err
        if code:
            return said.err
        spec = json.loads((tmp_path / "c.json").read_text(encoding="utf-8"))
        found = None if "episode_by" in spec else tensor_windows(open_episode(tmp_path / "logs" / name), spec)
        return spec, said.out, found

    return run


def windows(tmp_path, content, stream, hz=1, points=4):
    """Of a spec that is written by hand, with the one channel x."""
    path = tmp_path / "a.csv"
    path.write_text(content, encoding="utf-8") if isinstance(content, str) else pq.write_table(content, path)
    channel = {"name": "x", "stream": "s", "field": "x", "kind": "gauge", "interp": "linear", "max_gap_s": 0}
    spec = {"hz": hz, "window_s": f"{points}/{hz}", "stride_s": f"{points}/{hz}", "channels": [channel]}
    return tensor_windows(open_episode(path), spec | {"streams": {"s": stream}})


def assert_rows_are_the_points(found, channel="x"):
    place, points = found.info["channel_names"].index(channel), found.X.shape[2]
    assert found.mask[:, place].all() and set(found.info["reasons"]) <= {"unlabelled_windows"}
    np.testing.assert_allclose(found.X[0, place], X[:points], rtol=1e-6)
    np.testing.assert_allclose(found.X[-1, place], X[(len(found.X) - 1) * points // 2 :][:points], rtol=1e-6)


LABVIEW = "LabVIEW Measurement\t\nWriter_Version\t2\n***End_of_Header***\t\n\t\n"
SEGMENT = "Channels\t1\t\nSamples\t24\t\nDelta_X\t2,5E-1\t\n***End_of_Header***\t\t\nX_Value\tx\tComment"
CAMPBELL = '"TOA5","s","CR1"\n"TIMESTAMP","RECORD","x"\n"TS","RN","V"\n"","","Avg"'
LAYOUTS = {
    "commented header": ("# made by hand, 2026\n# t x", lambda k, x: f"{k / 4:.3e} {x:.6e}"),
    "names in a comment, commas in the rows": ("% t x", lambda k, x: f"{k / 4},{x}"),
    "units": ("Time,x\n(ms),(V)", lambda k, x: f"{k * 250},{x}"),
    "campbell": (CAMPBELL, lambda k, x: f'"2026-03-14 00:00:{k / 4:05.2f}",{k},{x}'),
    "wide preamble": ("Model,A,Serial,17,Site,North\n\nt,x", lambda k, x: f"{k / 4},{x}"),
    "long preamble": ("".join(f"setting {k};{k}\n" for k in range(300)) + "t;x;y", lambda k, x: f"{k / 4};{x};1"),
    "row names": ('"t" "x"', lambda k, x: f'"{k + 1}" {k / 4} {x}'),
    "unnamed last column": ("t,x", lambda k, x: f"{k / 4},{x},{k % 3}"),
    "oscilloscope": ("X,x,Start,Increment,\nSequence,Volt,0.0,2.5e-01,", lambda k, x: f"{k},{x},"),
    "rate in a comment": ("# Sampling Rate (kHz):= 0.004\n# Labels:= x", lambda k, x: f"{x}"),
    "step in the preamble": ("Sample interval: 250 ms\n\nx,y", lambda k, x: f"{x},{k % 3}"),
    "labview segments": (LABVIEW + SEGMENT, lambda k, x: f"\t{x}".replace(".", ",") + f"\n\n{SEGMENT}" * (k == 3)),
    "restart and comments": ("t,x", lambda k, x: f"{k / 4},{x}" + "\n# restarted\nt,x" * (k == 3)),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_table_is_found_whatever_stands_above_it(layout, draft):
    spec, _, found = draft(table(*LAYOUTS[layout]))
    assert spec["hz"] == 4
    assert_rows_are_the_points(found)


@pytest.mark.parametrize("name", ["a.dat", "a.TXT", "a.lvm", "a.log"])
def test_a_file_without_a_header_or_a_time_takes_a_rate(name, draft):
    content = "".join(f"{x}\t{k % 3}\n" for k, x in enumerate(X))
    assert "--rate" in draft(content, name=name, expect=2)
    spec, _, found = draft(content, "--rate", "256", name=name)
    assert (spec["hz"], spec["streams"]["data"]["columns"]) == (256, ["column_1", "column_2"])
    assert_rows_are_the_points(found, "column_1")


def spelled(time_format, header="time"):
    return f"{header};x", lambda k, x: f"{at(k).strftime(time_format)};{x}"


CLOCKS = {
    "compact": spelled("%Y%m%d%H%M"),
    "compact with seconds": spelled("%Y%m%d%H%M%S", "TIMESTAMP_START"),
    "short year first": spelled("%y.%m.%d %H:%M"),
    "short compact": spelled("%y%m%d%H%M"),
    "basic iso": spelled("%Y%m%dT%H%MZ"),
    "ordinal": spelled("%Y-%jT%H:%M"),
    "week": spelled("%G-W%V-%uT%H:%M"),
    "ctime": spelled("%a %b %d %H:%M:%S %Y"),
    "web server": spelled("%d/%b/%Y:%H:%M:%S +0000"),
    "camera": spelled("%Y:%m:%d %H:%M:%S"),
    "file name": spelled("%Y-%m-%d_%H-%M-%S"),
    "finnish": spelled("%d.%m.%Y %H.%M.%S"),
    "milliseconds after a colon": spelled("%Y-%m-%d %H:%M:%S:000"),
    "german": spelled("%d. März %Y %H:%M"),
    "spanish": spelled("%d de marzo de %Y %H:%M"),
    "japanese": spelled("%Y年%m月%d日 %H時%M分"),
    "korean": ("time;x", lambda k, x: f"{at(k):%Y. %m. %d.} 오{'전후'[at(k).hour // 12]} {at(k):%I:%M:%S};{x}"),
    "zone name": ("time;x", lambda k, x: f"{at(k + 2):%Y-%m-%d %H:%M} CET;{x}"),
    "hour 24": ("Date;Time;x", lambda k, x: f"{at(k - 1):%m/%d/%Y};{at(k):%H:%M};{x}".replace(";00:00", ";24:00")),
    "columns": spelled("%Y;%m;%d;%H;%M", "#YY;MM;DD;hh;mm"),
    "day of the year": ("Year;DoY;Hour;x", lambda k, x: f"{at(k):%Y;%j};{at(k).hour + at(k).minute / 60};{x}"),
    "date and hhmm": ("date;time;x", lambda k, x: f"{at(k):%Y%m%d};{int(f'{at(k):%H%M}')};{x}"),
    "date, hour and minute": spelled("%d.%m.%Y;%H;%M", "day;hr;min"),
    "excel": ("Date;x", lambda k, x: f"{46_095 + (22 + k / 2) / 24:.10f};{x}"),
    "matlab": ("time;x", lambda k, x: f"{740_055 + (22 + k / 2) / 24:.10f};{x}"),
}  # fmt: skip


@pytest.mark.parametrize("clock", CLOCKS)
def test_every_spelling_of_a_date_gives_the_same_times(clock, draft):
    spec, _, found = draft(table(*CLOCKS[clock]))
    assert (spec["hz"], found.info["t0_ns"], found.info["channel_names"]) == ("1/1800", START_NS, ["x"])
    assert_rows_are_the_points(found)


@pytest.mark.parametrize(
    "rows",
    [
        ("Time (min),x", lambda k, x: f"{30 * k},{x}"),
        ("elapsed_hours,x", lambda k, x: f"{k / 2},{x}"),
        ("t [d],x", lambda k, x: f"{k / 48!r},{x}"),
        spelled("%H:%M"),
        spelled("%I:%M:%S %p"),
        spelled("%H%M%S"),
        ("time,x", lambda k, x: f"{k // 2}:{k % 2 * 30:02}:00,{x}"),
    ],
    ids=["minutes", "hours", "days", "midnight", "midnight at 12 AM", "midnight in digits", "stopwatch"],
)
def test_times_without_a_date_run_on(rows, draft):
    spec, _, found = draft(table(*rows))
    assert spec["hz"] == "1/1800"
    assert_rows_are_the_points(found)


def test_a_late_row_at_midnight_does_not_add_a_day(tmp_path):
    found = windows(tmp_path, "t,x\n23:59:58,1\n00:00:00,3\n23:59:59,2\n00:00:01,4\n", {"time": "t", "unit": "iso"})
    assert found.X.tolist() == [[[1, 2, 3, 4]]]


def test_midnights_and_row_counts_carry_from_one_piece_to_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr("tensormill.tables.streams.BLOCK_BYTES", 8)
    monkeypatch.setattr("tensormill.tables.splitting.PIECE_ROWS", 1)
    content = "t,x\n23:59:58,1\n23:59:59,2\n00:00:00,3\n00:00:01,4\n"
    for stream in ({"time": "t", "unit": "iso"}, {"rate_hz": 1}):
        assert windows(tmp_path, content, stream).X.tolist() == [[[1, 2, 3, 4]]]


def test_a_broken_or_empty_row_keeps_its_place_under_a_rate(tmp_path):
    found = windows(tmp_path, "1,0\n2,0\n3,0\n4,0,0,0\n\n,\n6,0\n", {"rate_hz": 3, "columns": ["x", "y"]}, 3, 6)
    assert found.X.tolist() == [[[1, 2, 3, 0, 0, 6]]] and "bad_rows:s" in found.info["reasons"]


@pytest.mark.parametrize("keys", [{}, {"time_format": "%Y%m%d%H%M%S"}, {"unit": "iso"}])
def test_a_list_of_time_columns_needs_no_format(keys, tmp_path):
    columns = {"y": 2026.0, "mo": 3, "d": 14, "h": 22, "mi": 0}
    rows = pa.table({name: [value] * 4 for name, value in columns.items()} | {"s": range(4), "x": [1, 2, 3, 4]})
    found = windows(tmp_path, rows, {"time": [*columns, "s"], **keys})
    assert (found.info["t0_ns"], found.X.tolist()) == (START_NS, [[[1, 2, 3, 4]]])


def test_a_time_that_cannot_be_read_is_quoted_with_the_cure(draft, tmp_path):
    content = table("n,time,x", lambda k, x: f"{k},week {k} of Thermidor,{x}")
    said = draft(content, expect=2)
    assert '"week 0 of Thermidor"' in said and "time_format" in said
    said = windows(tmp_path, content, {"time": "time", "unit": "iso"}).info["details"]["missing_stream:s"]
    assert '"week 0 of Thermidor"' in said and "time_format" in said


def test_a_rate_over_a_gigahertz_is_refused_by_name(draft):
    content = table("X,x,Start,Increment,\nSequence,Volt,0.0,5e-10,", lambda k, x: f"{k},{x},")
    assert "2 GHz is over the limit of 1 GHz" in draft(content, expect=2)
    assert "2 GHz" in draft(table("Time (s),x", lambda k, x: f"{k * 5e-10},{x}"), expect=2)
    assert_rows_are_the_points(draft(content, "--rate", "2e6")[2])


@pytest.mark.parametrize(
    ("stream", "message"),
    [
        ({"rate_hz": 2e9}, "2 GHz is over the limit"),
        ({"rate_hz": 1, "time": "t"}, '"rate_hz" takes the place of "time"'),
        ({"time": "t", "time_format": "%Y-%Q"}, '"time_format" has "%Q"'),
        ({"time": "t", "time_format": "%Y-%m %H:%m"}, "Minutes are %M"),
        ({"time": ["y", "m"], "unit": "s"}, '"unit" cannot be "s"'),
        ({"rate_hz": 1, "missing": [[1]]}, '"missing" must list numbers or text'),
        ({"rate_hz": 1, "columns": ["x", "x"]}, "the same name"),
    ],
)
def test_a_wrong_key_is_refused_by_name(stream, message):
    channel = {"name": "x", "stream": "s", "field": "x", "kind": "gauge", "interp": "mean"}
    with pytest.raises(Refused, match=f'stream "s".*{message}'):
        load_spec({"hz": 1, "window_s": 1, "stride_s": 1, "streams": {"s": stream}, "channels": [channel]})


@pytest.mark.parametrize("code", ["-9999", "-999.9", "9999", "-200", "9.9e37"])
def test_a_code_for_missing_is_drafted_reported_and_masked(code, draft):
    spec, said, found = draft(table("t,x", lambda k, x: f"{k},{code if 3 <= k < 9 else x}"))
    assert spec["streams"]["data"]["missing"] == [float(code)] and '6 cells of "x"' in said
    assert not found.mask[0, 0, 3:9].any() and 9 <= found.X[found.mask].min() < found.X.max() <= 11


def test_a_code_that_is_a_real_value_elsewhere_is_masked_only_in_its_own_column(draft):
    spec, _, found = draft(table("t,x,hpa", lambda k, x: f"{k},{999 if k == 3 else x},{996 + k % 7}"))
    assert spec["streams"]["data"]["missing"] == {"x": [999]} and found.X[0, 1, 3] == 999


def test_missing_may_be_text_or_a_float32(tmp_path):
    stream = {"time": "t", "unit": "s", "missing": ["off", -999.9]}
    assert windows(tmp_path, "t,x\n0,off\n1,off\n2,off\n3,1\n", stream).info["reasons"][0] == "low_coverage:x"
    found = windows(tmp_path, pa.table({"t": range(4), "x": np.float32([1, -999.9, 3, 4])}), stream)
    assert found.mask.tolist() == [[[True, False, True, True]]]


@pytest.mark.parametrize(
    ("row", "column"),
    [
        (lambda k, x: f"{k // 2},{'AB'[k % 2]},{x}", "who"),
        (lambda k, x: f"{k},{'AB'[k % 2]},{x + 100 * (k % 2)}", "who"),
        (lambda k, x: f"{k % 24},{'AB'[k // 24]},{x}", "who"),
        (lambda k, x: f"{k // 3},{k % 3},{x}", "who"),
        (lambda k, x: f"{k},{'AB'[k // 24]},{x}", None),
        (lambda k, x: f"{k},{'AB'[k % 2]},{k / 7}", None),
    ],
    ids=["same times", "in turns", "one after another", "numbered", "a phase", "a flag"],
)
def test_several_devices_in_one_table_become_episodes(row, column, draft):
    assert draft(table("time,who,x", row))[0].get("episode_by") == column


def test_labels_that_differ_only_in_letter_case_are_one_class(draft):
    content = table("t,x,doing", lambda k, x: f"{k},{x},{['Walk', 'walk', 'SIT', 'sit'][k // 12]}")
    spec, said, found = draft(content, "--label", "doing")
    assert spec["labels"]["classes"] == ["sit", "walk"] and "letter case" in said
    assert found.y.tolist() == [1] * (len(found.y) // 2) + [0] * (len(found.y) - len(found.y) // 2)


@pytest.mark.parametrize(
    "rows",
    [
        ("t;x;y", lambda k, x: f"{k};1.6{k % 9}0;3,5"),
        ("t,x,y", lambda k, x: f'{k},1.6{k % 9}0,"3,5"'),
        ("t;x", lambda k, x: f"{k};{f'1.6{k % 9}0' if k < 40 else 980}"),
    ],
    ids=["another column", "a quoted column", "smaller numbers"],
)
def test_a_point_marks_thousands_where_the_file_shows_that_it_does(rows, draft):
    assert draft(table(*rows))[2].X[0, 0, :3].tolist() == [1600, 1610, 1620]


def test_a_point_that_may_mark_thousands_is_said_aloud(draft):
    _, said, found = draft(table("t;x", lambda k, x: f"{k};1.6{k % 9}0"))
    assert found.X[0, 0, 0] == np.float32(1.6) and "If it means 1600, add --decimal comma" in said


@pytest.mark.parametrize("spelling", ["({})", "{}-"])
def test_negatives_as_accountants_write_them_are_drafted(spelling, draft):
    spec, _, found = draft(table("t,x", lambda k, x: f"{k},{spelling.format(x) if k % 3 == 1 else x}"))
    assert spec["streams"]["data"]["negatives"] == "accounting"
    np.testing.assert_allclose(found.X[0, 0, :3], [X[0], -X[1], X[2]], rtol=1e-6)


def test_cells_that_are_no_numbers_are_reported(draft):
    assert '1 cells, such as "ERR"' in draft(table("t,x", lambda k, x: f"{k},{'ERR' if k == 9 else x}"))[1]


def test_a_first_row_of_several_lines_is_not_taken_for_units(draft):
    assert_rows_are_the_points(draft(table("t,x,note", lambda k, x: f"{k},{x}," + ('"a\nb"' if k == 0 else "ok")))[2])
