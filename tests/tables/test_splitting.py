"""Arrow's reading of a block against the plain reading of one record at a time."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensormill import Refused
from tensormill.core.contract.table_columns import carried_fields
from tensormill.tables import limits, open_table, records, splitting
from tensormill.tables.records import RecordReader, fitted
from tensormill.tables.splitting import RowRules, split_rows

CELLS = ["1", "2.5", "", "é", " x ", '"a"', '"a,b c"', ' "a, b"', '"a\nb"', '"a""b"', '"a, ""b"', '5"', '"open', '"a"b']
CELLS += ["\udcff", "\ufeff", "\t", '""']
LINES = st.lists(st.lists(st.sampled_from(CELLS[:7] * 4 + CELLS), max_size=4), max_size=12)


def plain_rows(data, rules):
    reader, start, line, rows, bad = RecordReader(rules.delimiter), 0, 1, [], []
    while start < len(data):
        record, end = reader.read(data, start, line, rules.widths)
        if record.problem or (any(record.cells) and fitted(record.cells, rules.widths) is None):
            bad.append(line)
        elif any(record.cells):
            rows.append((line, *fitted(record.cells, rules.widths)))
        start, line = end, line + data.count(b"\n", start, end)
    return rows, bad


def rows_of(pieces):
    pieces = list(pieces)
    rows = [zip(p.lines.tolist(), *(column.to_pylist() for column in p.columns), strict=True) for p in pieces]
    return [row for some in rows for row in some], [row.line for piece in pieces for row in piece.bad]


@settings(max_examples=300)
@given(LINES, st.sampled_from(",\t §"), st.integers(2, 4), st.booleans())
def test_blocks_read_as_single_records_do_wherever_they_end(lines, delimiter, usual_cells, in_small_blocks):
    data = "".join(delimiter.join(cells) + "\n" for cells in lines).encode(errors="surrogateescape")
    rules = RowRules(delimiter, range(2, 4), usual_cells)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splitting, "PIECE_ROWS", 1 if in_small_blocks else 1000)
        assert rows_of(split_rows(data.splitlines(keepends=True), 1, rules)) == plain_rows(data, rules)


@pytest.mark.parametrize("row", ['"1","a b",2', '1, "a, b", 2', '1,"a\nb ""c""",2', "1,a,2,,"])
def test_only_broken_lines_are_read_in_python(row, monkeypatch):
    table = open_table(("a,b,c\n" + f"{row}\n" * 600 + "1,2\n").encode())
    lines, read = [], records.RecordReader.read
    monkeypatch.setattr(records.RecordReader, "read", lambda *args: lines.append(args[3]) or read(*args))
    chunk = table.read()
    assert (len(chunk), lines) == (600, [row.line for row in chunk.bad])


def test_an_over_long_cell_is_one_bad_row(monkeypatch):
    monkeypatch.setattr(limits, "LINES_IN_A_CELL", 1000)
    chunk = open_table(('id,text\n1,"' + "α\n" * 1500 + '"\n2,β\n').encode(), expect=["text"]).read()
    assert chunk.text("text").to_pylist() == ["β"]
    assert chunk.bad == [(2, "a quoted cell of 1,501 lines is over the limit of 1,000")]


def test_two_stray_quotes_do_not_swallow_the_rows_between_them():
    chunk = open_table(b'a,b,c\n"1,2,3\n4,5,6\n7,8,9\n1,2",3\n').read()
    assert (chunk.lines.tolist(), [row.line for row in chunk.bad]) == ([3, 4, 5], [2])


def test_a_json_array_past_the_limit_is_refused_with_the_cure(monkeypatch):
    monkeypatch.setattr(limits, "WHOLE_TEXT_BYTES", 10)
    with pytest.raises(Refused, match=r"for a JSON array\. Write one object a line"):
        open_table(b'[{"a": 1}, {"a": 2}]')


@pytest.mark.parametrize("odd", ["", "NA", "n/a", "1e3", "oops", "TRUE", "1 000", str(2**53 + 1)])
def test_columns_that_are_wanted_as_numbers_read_as_their_text_does(odd):
    data = f"t,v\n0,1.5\n1,{odd}\n,\n2,-3\n".encode() if odd == "" else f"t,v\n0,1.5\n1,{odd}\n2,-3\n".encode()
    quick, plain = (open_table(data, numbers=names).read() for names in (["t", "v"], []))
    assert repr(quick.numbers("v")) == repr(plain.numbers("v"))
    assert quick.integers("v").values.tolist() == plain.integers("v").values.tolist()


def test_a_later_piece_settles_the_order_of_day_and_month(monkeypatch):
    monkeypatch.setattr(splitting, "PIECE_ROWS", 1)
    monkeypatch.setattr("tensormill.tables.streams.BLOCK_BYTES", 16)
    table = open_table(b"day,v\n" + b"01/02/1970,1\n" * 9 + b"13/02/1970,1\n")
    first = next(chunk for chunk in table.chunks() if len(chunk))
    assert len(first) < 10 and first.stamps("day").values[0] == 31 * 86_400 * 10**9


def test_a_date_that_nanoseconds_cannot_hold_is_unreadable_and_is_carried_as_text(tmp_path):
    table = open_table(b"id,until\n1,2026-03-14\n2,9999-12-31\n")
    assert table.read().stamps("until").unreadable.tolist() == [False, True]
    assert carried_fields(table, ["until"])["until"].dtype == "string"
    pq.write_table(pa.table({"until": pa.array([0, 253_402_214_400], pa.timestamp("s"))}), tmp_path / "a.parquet")
    assert open_table(tmp_path / "a.parquet").read().stamps("until").unreadable.tolist() == [False, True]
