import datetime
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from made.positions import FENS, exported, write_network
from needs import shared
from tensormill import Refused
from tensormill.positions.sources.files import open_file
from tensormill.tables.dialect import Dialect

A, B, C = FENS[:3]
CSV = f"id,fen,score,name\n7,{A},0.5,Réti\n3,{B},-1.25,Grünfeld\n"


def read(path, content=None, **dialect):
    """(rows, reasons by key), with the items packed and unpacked as they are for a worker."""
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    source = open_file(path, Dialect(**dialect))
    items = list(source.items())
    loaded = source.load(items)
    table = pa.table({"db_id": loaded.ids, "fen": list(loaded.fens), **loaded.columns})
    return table.to_pydict(), {items[place].key: error.reason for place, error in loaded.rejected.items()}


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.encode("utf-16"),
        CSV.encode("cp1252"),
        gzip.compress(CSV.encode()),
        CSV.replace("\n7,", "\n7.0,").replace("\n3,", "\n3.0,"),
        "\ufeff" + CSV.replace("\n", "\r\n\r\n"),
        CSV.replace(",", ";").replace(".", ","),
        "My positions\n\n" + CSV.replace("id,fen", " ID , FEN ").replace(",", "\t"),
        f'{{"id": 7, "fen": "{A}", "score": 0.5, "name": "Réti"}}\n'
        f'{{"id": 3, "fen": "{B}", "score": -1.25, "name": "Grünfeld"}}',
    ],
    ids=["clean", "utf-16", "cp1252", "gzip", "float-ids", "bom-crlf-blank", "semicolons", "title-tabs-case", "jsonl"],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, content):
    expected = {"db_id": [7, 3], "fen": [A, B], "score": [0.5, -1.25], "name": ["Réti", "Grünfeld"]}
    assert read(tmp_path / "positions.txt", content) == (expected, {})


@pytest.mark.parametrize(
    "content",
    [
        f"{A}\n{B}",
        f"# two\r\n\r\n  {A} \r\n\r\n{B}\r\n\x1a".encode("utf-16"),
        f'"{A}"\n"{B}"\n',
        f"FEN\n{A}\n{B}\n",
    ],
)
def test_a_list_reads_alike_however_it_was_saved(tmp_path, content):
    assert read(tmp_path / "positions.csv", content) == ({"db_id": [1, 2], "fen": [A, B]}, {})


def test_a_bad_line_costs_one_row_and_is_named(tmp_path):
    rows, reasons = read(tmp_path / "list.txt", f"junk\n\n{A}\n\xff\n{B}\n".encode("latin-1"))
    assert rows == {"db_id": [2, 4], "fen": [A, B]}
    assert reasons["1"].startswith("line 1: invalid FEN")
    assert reasons["3"] == "line 4: not valid UTF-8"
    rows, reasons = read(tmp_path / "table.csv", f"{CSV}8,{C}\n9,,1,x\n")
    assert rows["db_id"] == [7, 3]
    assert reasons == {"line 4": "line 4: 2 cells, but the header has 4", "9": "line 5: invalid FEN: it is NULL"}


@pytest.mark.parametrize(("ids", "db_ids"), [(["b", "a"], ["b", "a"]), ([5, None], [1, 2]), ([1.5, 7.0], [1, 2])])
def test_ids_are_used_only_if_they_tell_the_rows_apart(tmp_path, ids, db_ids):
    pq.write_table(pa.table({"id": ids, "fen": [A, B]}), tmp_path / "p.parquet")
    rows, _ = read(tmp_path / "p.parquet")
    assert (rows["db_id"], rows.get("id", db_ids)) == (db_ids, ids)


def test_epd_operations_become_columns(tmp_path):
    start = A.removesuffix(" 0 1")
    rows, _ = read(tmp_path / "a.epd", f'{start} bm\xa0e4 d4; id "one"; ce 35;\n{start} hmvc 4; fmvn 3; id "two";\n')
    assert rows == {
        "db_id": [1, 2],
        "fen": [A, f"{start} 4 3"],
        "bm": ["e4 d4", None],
        "id": ["one", "two"],
        "ce": [35, None],
    }


def test_parquet_columns_keep_their_types_and_repeated_ids_stay_a_column(tmp_path):
    others = {
        "id": pa.array([1, 1], pa.int16()),
        "when": [datetime.datetime(2026, 3, 4, 5, 6), None],
        "days": [[datetime.date(2026, 3, 4)], []],
        "big": pa.array([2**64 - 1, 0], pa.uint64()),
        "raw": [b"\xff", None],
        "flag": [True, None],
        "nothing": [None, None],
    }
    pq.write_table(pa.table({"Fen": pa.array([A, B]).dictionary_encode(), **others}), tmp_path / "p.parquet")
    assert read(tmp_path / "p.parquet") == ({"db_id": [1, 2], "fen": [A, B], **pa.table(others).to_pydict()}, {})


@pytest.mark.parametrize(
    ("content", "message"),
    [(f"position,score\n{A},1\n", 'no column "fen"; known: position'), ("SQLite format 3\0", "--db"), ("", "empty")],
)
def test_a_file_without_fens_is_refused(tmp_path, content, message):
    with pytest.raises(Refused, match=message):
        read(tmp_path / "p.csv", content)


def test_appended_games_are_the_only_ones_computed(build, tmp_path):
    path, net = tmp_path / "games.pgn", write_network(tmp_path / "net.onnx")
    path.write_text('[Event "One"]\n\n1. e4 e5 2. Nf3 *\n\n[Event "Bad"]\n\n1. e5 *\n')
    build("positions", input=path, onnx=net)
    path.write_text(f'\n{path.read_text()}\n[Event "Two"]\n[NewTag "x"]\n\n1. d4 d5 *\n')
    items = build("positions", input=path, onnx=net).items
    table, tensors = exported(tmp_path / "out")
    assert (items.built, items.reused, items.failed, len(tensors["wdl"])) == (1, 1, 1, 5)
    assert (table["game"].to_pylist(), table["ply"].to_pylist()) == ([1, 1, 1, 3, 3], [0, 1, 2, 0, 1])
    assert json.loads(table["other_tags"][4].as_py()) == {"NewTag": "x"}


@pytest.mark.parametrize(
    ("flag", "name", "rows"),
    [
        ("db", "positions.sqlite", 20_000),
        ("input", "raw/bratko-kopec.epd", 24),
        ("input", "raw/lichess_puzzles.csv", 1499),
        ("input", "raw/lichess_games.pgn", 7885),
    ],
)
def test_every_real_position_builds(build, tmp_path, flag, name, rows):
    net = write_network(tmp_path / "net.onnx", ["wdl"])
    summary = build("positions", onnx=net, **{flag: shared("positions", name)})
    assert (summary.rows, summary.items.built) == (rows, summary.items.total)
