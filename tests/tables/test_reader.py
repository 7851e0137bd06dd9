import csv
import gzip
import io
import json
import string

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from tensormill import Refused
from tensormill.core.contract.table_columns import carried_fields, carried_names
from tensormill.tables import limits
from tensormill.tables.dialect import Dialect
from tensormill.tables.reader import open_table

CLEAN = "name,mass_kg,seen\nZoë,1.5,2026-03-14 09:00:00\ncafé,-1234.25,2026-03-15 21:30:00\nx,,2026-04-03 00:00:00\n"
EXPECTED = (["Zoë", "café", "x"], [1.5, -1234.25, None], [1773478800, 1773610200, 1775174400])
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(content, **dialect):
    content = content.encode() if isinstance(content, str) else content
    return open_table(content, Dialect(**dialect), expect=["name", "mass_kg"], name="t.csv").read()


def values(chunk):
    mass = chunk.numbers("mass_kg")
    masses = [value if there else None for value, there in zip(mass.values.tolist(), mass.present, strict=True)]
    return chunk.text("name").to_pylist(), masses, (chunk.stamps("seen").values // 10**9).tolist()


def dated(*stamps):
    lines = CLEAN.splitlines()
    rows = (f'{line.rpartition(",")[0]},"{stamp}"' for line, stamp in zip(lines[1:], stamps, strict=True))
    return "\n".join([lines[0], *rows])


def as_parquet():
    sink = io.BytesIO()
    seen = pa.array(EXPECTED[2], pa.timestamp("s"))
    pq.write_table(pa.table({"name": EXPECTED[0], "mass_kg": EXPECTED[1], "seen": seen}), sink)
    return sink.getvalue()


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands": EUROPEAN.replace("1234", "1.234"),
    "excel hint": "sep=;\n" + EUROPEAN,
    "bom": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Weighings, spring\nBy the lab,,\n\n" + CLEAN,
    "headers": CLEAN.replace("name,mass_kg,seen", " NAME , Mass KG,Seen"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "day first": dated("14/03/2026 09:00", "15/03/2026 21:30", "03/04/2026"),
    "month first": dated("3/14/2026 9:00 AM", "3/15/2026 9:30 PM", "4/3/2026 12:00 AM"),
    "month names": dated("14 Mar 2026 09:00", "March 15, 2026 21:30", "03-Apr-26"),
    "zones": dated("2026-03-14T10:00:00+01:00", "2026-03-15T21:30:00Z", "2026/04/03"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "zstd": zstandard.compress(CLEAN.encode()),
    "json lines": "\n".join(map(json.dumps, csv.DictReader(io.StringIO(CLEAN)))),
    "json array": json.dumps(list(csv.DictReader(io.StringIO(CLEAN))), indent=2),
    "parquet": as_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_ordinary_form_reads_as_the_clean_table_does(form):
    chunk = read(FORMS[form])
    assert (values(chunk), chunk.bad) == (EXPECTED, [])


def test_an_ambiguous_date_names_the_setting_that_settles_it():
    content = dated("03/04/2026", "04/04/2026", "05/04/2026")
    with pytest.raises(Refused, match=r't.csv, line 2, column "seen": "03/04/2026".*--date-order dmy'):
        values(read(content))
    assert values(read(content, date_order="dmy"))[2][0] == EXPECTED[2][2]


def test_an_ambiguous_number_names_the_setting_that_settles_it():
    content = "name;mass_kg\na;1,234\n"
    with pytest.raises(Refused, match=r'"1,234" may be 1234 or 1.234. Add --decimal'):
        read(content).numbers("mass_kg")
    assert [read(content, decimal=mark).numbers("mass_kg").values[0] for mark in ("point", "comma")] == [1234, 1.234]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"b\xffd,1,", "not valid UTF-8"),
        (b'"open,1,', "a quote is not closed"),
        (b"a,1,2,3", "4 cells, but the header has 3"),
    ],
)
def test_a_bad_line_costs_that_row_alone(line, reason):
    lines = CLEAN.encode().split(b"\n")
    chunk = read(b"\n".join([*lines[:2], line, *lines[2:]]))
    assert (values(chunk), chunk.bad) == (EXPECTED, [(3, reason)])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"PK\3\4 workbook", "Excel workbook"),
        (FORMS["gzip"][:-9], "cut short"),
        (FORMS["zstd"][:-3], "cut short"),
        (FORMS["parquet"][:-20], "not a whole Parquet file"),
        (CLEAN.replace("mass_kg", "mas_kg"), 'no column "mass_kg"; did you mean "mas_kg"'),
        (CLEAN.replace("seen", "Mass kg").replace("mass_kg", "MASS_KG"), '2 columns are named "mass_kg"'),
        (",".join(["name"] + [f"c{n}" for n in range(limits.COLUMNS)]), "limit of 16,384 columns"),
    ],
    ids=range(8),
)
def test_a_fault_of_the_whole_file_is_refused_by_name(content, message):
    with pytest.raises(Refused, match=f"t.csv.*{message}"):
        read(content).numbers("mass_kg")


def test_a_line_past_the_limit_is_refused_without_unpacking_the_rest(monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 1 << 20)
    endless = b"name\n" + b"x" * (3 << 20)
    with pytest.raises(Refused, match="line 2: longer than the limit of 1 MiB"):
        read(zstandard.compress(endless) + zstandard.compress(endless[5:]) + b"never reached")


def test_deep_nesting_costs_one_row():
    chunk = read('{"name": "a"}\n{"name": ' + "[" * 100_000 + "\n")
    assert (len(chunk), chunk.bad[0].line) == (1, 2)


CELLS = st.text(string.ascii_letters + "0123456789 ,;\t\n\"'éλ", max_size=8).map(str.strip)


@given(st.lists(st.tuples(CELLS.filter(bool), CELLS, CELLS), max_size=12), st.sampled_from(",;\t|"), st.booleans())
def test_rows_read_back_as_the_csv_module_wrote_them(rows, delimiter, quote_all):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL)
    writer.writerows([("name", "mass_kg", "seen"), *rows])
    chunk = read(text.getvalue())
    assert (list(zip(*(column.to_pylist() for column in chunk.columns.values()), strict=True)), chunk.bad) == (rows, [])


def test_carried_columns_get_the_narrowest_type_that_loses_nothing():
    table = open_table(b"code,n,x,ok,day,id\n007,1,1,true,2026-01-02,12345678901234567890\n8,,2.5,FALSE,2026-01-03,1\n")
    found = [field.dtype for field in carried_fields(table, table.columns).values()]
    assert found == ["string", "int64", "float64", "bool", "timestamp[us]", "string"]


def test_a_carried_column_that_clashes_is_renamed():
    names = carried_names(["image", "source_image", "__x"], ["image"])
    assert list(names.values()) == ["source_source_image", "source_image", "source___x"]


def test_a_carried_point_that_may_mark_thousands_is_said_aloud(caplog):
    assert carried_fields(open_table(b"id;kwh\na;1.620\nb;980\n"), ["kwh"])["kwh"].dtype == "float64"
    assert 'line 2, column "kwh": "1.620" is read with a decimal point' in caplog.text
