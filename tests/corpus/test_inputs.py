import csv
import gzip
import io
import json
import pickle
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from made import corpus as made
from tensormill import Batch, Outage, Refused
from tensormill.corpus import decode
from tensormill.corpus.inputs import sources
from tensormill.corpus.inputs.tei import tei_text
from tensormill.corpus.pipeline import Corpus
from tensormill.corpus.planes import PLANES

RECORDS = [
    {"id": "a", "text": "Ἐν ἀρχῇ, ἦν;\nὁ λόγος.", "tier": "bronze", "clean": 0.25, "region": "Attica", "tpq": -450},
    {"id": "7", "text": 'καὶ "θεὸς" ἦν', "tier": None, "clean": None, "region": None, "tpq": None},
]
ROWS = [("a", "bronze", 0.25, 2, 3, "Ἐν ἀρχῇ, ἦν; ὁ λόγος."), ("7", "pristine", 1.0, 14, 15, "καὶ θεὸς ἦν")]
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def listed(*paths, **settings):
    """The pipeline as a worker gets it, and its items."""
    pipeline = Corpus(input=paths, **settings)
    pipeline.check()
    items = list(pipeline.items())
    pipeline = pickle.loads(pickle.dumps(pipeline))
    pipeline.setup()
    return pipeline, items


def read(*paths, **settings):
    """Rows, and the reason for each rejected item by its key."""
    pipeline, items = listed(*paths, **settings)
    result = pipeline.process_batch(Batch(items))
    values, rows = result.values, []
    for row in range(len(values.get("id", ()))):
        labels = (pa.array(values[name])[row].as_py() for name in ("id", "tier", "clean", "region_id", "century_id"))
        rows.append((*labels, decode({name: values[name][row] for name in PLANES})))
    return rows, {items[place].key: error.reason for place, error in result.rejected.items()}


def as_csv(delimiter, header=str):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([map(header, RECORDS[0]), *(row.values() for row in RECORDS)])
    return text.getvalue()


def as_parquet(table):
    sink = io.BytesIO()
    pq.write_table(table, sink)
    return sink.getvalue()


FORMS = {
    "plain.jsonl": JSONL.encode(),
    "no-last-line-end.jsonl": JSONL.strip().encode(),
    "one-crlf-and-no-last-line-end.jsonl": JSONL.strip().replace("\n", "\r\n").encode(),
    "windows.jsonl": ("\n \n" + JSONL).replace("\n", "\r\n").encode("utf-8-sig"),
    "wide.jsonl": JSONL.encode("utf-16"),
    "keys.jsonl": JSONL.replace('"text"', '" Text "').replace('"tier"', '"TIER"').replace("bronze", "Bronze").encode(),
    "pandas.jsonl": JSONL.replace("null", "NaN").replace("-450", "-450.0").replace('"7"', "7").encode(),
    "packed.jsonl.gz": gzip.compress(JSONL.encode()),
    "packed.jsonl.zst": zstandard.compress(JSONL.encode()),
    "lines.json": JSONL.encode(),
    "array.json": json.dumps(RECORDS, indent=1).encode(),
    "table.parquet": as_parquet(pa.Table.from_pylist(RECORDS)),
    "table.csv": as_csv(",").encode(),
    "excel.csv": ("My corpus\r\n\r\n" + as_csv(";", str.title).replace("0.25", "0,25")).encode("utf-8-sig"),
    "excel.tsv": as_csv("\t").encode("utf-16"),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_table_gives_the_same_rows(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    assert read(tmp_path / name) == (ROWS, {})


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"id": "x", "text": "cut', "not valid JSON (Unterminated string starting, column 21)"),
        (b'{"text": "\xce\xb1\xff"}', "not valid UTF-8"),
        (b"[1]", "not a JSON object"),
        (b'{"txt": "a"}', 'no "text"; did you mean "txt"?'),
        (b'{"text": 3}', '"text" is 3, not text'),
        (b'{"text": "a", "clean": "high"}', "\"clean\" is 'high', not a number"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(7),
)
def test_a_bad_line_fails_alone_with_its_file_and_line(tmp_path, line, reason):
    (tmp_path / "a.jsonl").write_bytes(JSONL.encode().replace(b"\n", b"\n" + line + b"\n", 1))
    assert read(tmp_path / "a.jsonl") == (ROWS, {"a.jsonl:2": f"a.jsonl, line 2: {reason}"})


def test_bad_utf8_costs_one_row_of_a_table_and_one_text_file(tmp_path):
    (tmp_path / "a.parquet").write_bytes(as_parquet(pa.table({"text": ["αβ".encode(), b"\xff"], "id": [1, 2]})))
    (tmp_path / "b.csv").write_bytes("id,text\nc,γδ\nd,".encode() + b"\xce\n")
    (tmp_path / "c.txt").write_bytes("αβγ\nδ".encode() + b"\xff")
    rows, rejected = read(tmp_path)
    assert [row[0] for row in rows] == ["1", "c"]
    assert [reason.partition(": not valid UTF-8")[0] for reason in rejected.values()] == [
        *("a.parquet, line 2", "b.csv, line 3", "c.txt, line 2")
    ]


@pytest.mark.parametrize(("name", "content"), [("a.jsonl", '{"texte": "α"}\n'), ("a.csv", "id,texte\n1,α\n")])
def test_a_file_without_text_is_refused_with_the_nearest_column(tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(Refused, match=f'{name}: .*"text"; did you mean "texte"'):
        read(tmp_path / name)


def test_a_column_of_unreadable_years_is_reported_by_name(tmp_path, caplog):
    caplog.set_level("WARNING")
    read(made.write_jsonl(tmp_path / "a.jsonl", [{"text": "α", "taq": "350 BC"}]))
    assert "a.jsonl, line 1, column \"taq\": '350 BC' is not a year" in caplog.text


def test_a_file_with_no_records_is_reported(tmp_path, caplog):
    caplog.set_level("WARNING")
    assert listed(made.write_jsonl(tmp_path / "a.jsonl", []))[1] == []
    assert "a.jsonl has no records" in caplog.text


@pytest.mark.parametrize(
    ("year", "century"), [("−450", 3), ("-450.0", 3), ('"-1,200.0"', 0), ("-1 200", 0), ("-0", 15), ("12.5", 15)]
)
def test_a_spreadsheets_years_and_a_decomposed_region_are_understood(tmp_path, year, century):
    table = f'text,tpq,region\nα,{year},"Egypt, Nubia and Cyrenai\u0308ca"\n'
    (tmp_path / "a.csv").write_text(table, encoding="utf-8")
    assert read(tmp_path)[0][0][3:5] == (5, century)


def test_records_with_one_id_or_none_get_keys_of_their_own(tmp_path):
    lines = [{"id": "a", "text": "α"}, {"id": "a", "text": "β"}, {"id": "a (2)", "text": "γ"}, *[{"text": "δ"}] * 2]
    path = made.write_jsonl(tmp_path / "a.jsonl", lines)
    keys = [item.key for item in listed(path)[1]]
    assert keys == ["a", "a (2)", "a (2) (2)", keys[3], keys[3] + " (2)"]
    assert [row[0] for row in read(path)[0]] == ["a", "a", "a (2)", *keys[3:]]


def test_files_are_read_once_in_the_order_given_and_named_by_their_paths(tmp_path):
    for name in ("z/x.txt", "a/x.txt", "a/deep/y.txt", "a/notes.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("λόγος", encoding="utf-8")
    rows, _ = read(tmp_path / "z/x.txt", tmp_path / "a", tmp_path / "*/x.txt", tier="silver")
    assert [row[:3] for row in rows] == [(name, "repaired", 0.75) for name in ("z/x.txt", "deep/y.txt", "a/x.txt")]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_worker_finds_records_anywhere_in_a_large_file_and_parses_only_their_blocks(tmp_path, monkeypatch, pack):
    lines = [
        {"id": str(n), "text": "α" * (20_000 + n), "pad": random.Random(n).randbytes(2000).hex()} for n in range(100)
    ]
    (path := tmp_path / "a.jsonl").write_bytes(pack(made.write_jsonl(path, lines).read_bytes()))
    pipeline, items = listed(path)
    parsed, parse = [], sources.json_record
    monkeypatch.setattr(sources, "json_record", lambda number, line: parsed.append(number) or parse(number, line))
    assert pipeline.process_batch(Batch([items[99], items[0]])).values["length"].tolist() == [20_099, 20_000]
    assert 50 not in parsed


def test_batches_are_smaller_where_long_records_follow_short_ones(tmp_path):
    lines = [{"text": "α"}] * 50 + [{"text": "a" * (3 << 20)}] * 6
    assert listed(made.write_jsonl(tmp_path / "a.jsonl", lines))[0].batch_size == 3


def test_a_file_that_changes_during_a_build_is_no_fault_of_its_records(tmp_path):
    pipeline, items = listed(made.write_jsonl(tmp_path / "a.jsonl", RECORDS))
    made.write_jsonl(tmp_path / "a.jsonl", RECORDS[::-1])
    with pytest.raises(Outage, match="has changed since the build started"):
        pipeline.process_batch(Batch(items))


def tei(body, prolog=""):
    header = "<teiHeader><p>κεφαλή</p></teiHeader>"
    return f'{prolog}<TEI xmlns="http://www.tei-c.org/ns/1.0">{header}<text><body>{body}</body></text></TEI>'


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("<p>α<note>ν</note>β <bibl>ν</bibl>γ</p><p>δ</p>", "αβ γ δ"),
        ('<ab>λό\n  <lb break="no"/> <supplied>γ</supplied><unclear>ο</unclear>ς<lb/>ἦν</ab>', "λόγος ἦν"),
        ("<p>λ<choice>\n<sic>ω</sic>\n<corr>ό</corr>\n</choice>γος</p>", "λόγος"),
        ("<p><choice><unclear>α</unclear><unclear>λ</unclear></choice></p>", "α"),
        ("<p>λό<app> <lem>γ</lem> <rdg>χ</rdg> </app>ος<!-- c --><gap/>ἦν</p>", "λόγος ἦν"),
        ('<div type="commentary">ν</div><div type="edition">α</div>ν<div type="edition">ν</div>', "α"),
    ],
)
def test_tei_gives_its_running_text(body, text):
    assert tei_text(tei(body), "a.xml") == text


def test_tei_reads_its_own_entities_and_never_an_external_one(tmp_path):
    assert tei_text(tei("&a;&mdash;", '<!DOCTYPE TEI SYSTEM "absent.dtd" [<!ENTITY a "α">]>'), "a.xml") == "α—"
    (tmp_path / "other.txt").write_text("λόγος", encoding="utf-8")
    with pytest.raises(Refused, match=r"a\.xml, line 1: .*External entities"):
        tei_text(tei("&x;", f'<!DOCTYPE TEI [<!ENTITY x SYSTEM "{(tmp_path / "other.txt").as_uri()}">]>'), "a.xml")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n" + tei("\n<p>α"), "line 3: not valid XML"),
        ("<html>α</html>", "not TEI"),
        (tei("<p>" * 500 + "</p>" * 500), "nested deeper"),
    ],
    ids=range(3),
)
def test_bad_xml_fails_its_file(tmp_path, content, message):
    (tmp_path / "a.xml").write_text(content, encoding="utf-8")
    assert message in read(tmp_path)[1]["a.xml"]


@pytest.mark.parametrize(("declared", "used"), [("ISO-8859-7", "iso-8859-7"), ("UTF-8", "utf-16")])
def test_xml_is_read_in_the_encoding_that_it_has(tmp_path, declared, used):
    (tmp_path / "a.xml").write_bytes(tei("λόγος", f'<?xml version="1.0" encoding="{declared}"?>').encode(used))
    assert read(tmp_path)[0][0][-1] == "λόγος"
