"""A header that is mended changes what every row means, so the dataset becomes that of a fresh build."""

import contextlib
import sqlite3

import pytest
from PIL import Image

import tensormill
from made.positions import FENS, write_network


def manifest(folder, first, second):
    Image.new("RGB", (8, 8)).save(folder / "a.png")
    (folder / "m.csv").write_text(f"path,{first},{second}\na.png,1000,2000\n")
    return {"pipeline": "media", "manifest": folder / "m.csv", "kind": "image", "size": "4"}


def table(folder, first, second):
    (folder / "p.csv").write_text(f"id,fen,{first},{second}\n1,{FENS[0]},1000,2000\n")
    return {"pipeline": "positions", "input": folder / "p.csv", "onnx": write_network(folder / "net.onnx")}


def database(folder, first, second):
    (folder / "p.db").unlink(missing_ok=True)
    with contextlib.closing(sqlite3.connect(folder / "p.db")) as connection, connection:
        connection.execute(f"CREATE TABLE sampled_positions(id INTEGER PRIMARY KEY, fen, {first}, {second})")
        connection.execute("INSERT INTO sampled_positions VALUES (1, ?, 1000, 2000)", FENS[:1])
    return {"pipeline": "positions", "db": folder / "p.db", "onnx": write_network(folder / "net.onnx")}


@pytest.mark.parametrize("write", [manifest, table, database])
def test_swapped_column_names_are_seen(quick, tmp_path, write):
    quick(**write(tmp_path, "white", "black"), export=["none"])
    mended = write(tmp_path, "black", "white") | {"export": ["none"]}
    summary = quick(**mended)
    assert tensormill.open_dataset(tmp_path / "out", columns=["white", "black"])[0] == {"white": 2000, "black": 1000}
    assert summary.digest == quick(**mended, out_dir=tmp_path / "fresh").digest
    assert quick(**mended).items.built == 0
