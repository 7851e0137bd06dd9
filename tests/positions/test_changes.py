"""Inputs that change between builds, and limits of the libraries that read them."""

import contextlib
import os
import sqlite3

import pytest

import tensormill
from made.positions import FENS, settings
from scripted import Script
from tensormill.positions import split_games
from tensormill.positions.sources import database


def test_renumbered_games_are_reported_and_can_be_split_by_content(quick, tmp_path):
    made = {"input": tmp_path / "g.pgn", "onnx": settings(tmp_path)["onnx"], "export": ["none"]}

    def built(events):
        made["input"].write_text("".join(f'[Event "{event}"]\n\n1. e4 e5 *\n\n' for event in events))
        quick("positions", script := Script(), **made)
        splits = split_games(tensormill.open_dataset(tmp_path / "out"), {"train": 0.5, "test": 0.5})
        sides = {name: set(split.column("event")) - {"new", "last"} for name, split in splits.items()}
        return sides, [notice for notice in script.notices if "renumbered" in notice]

    sides, warnings = built(range(20))
    assert not warnings
    assert sides["train"]
    assert len(sides["train"]) + len(sides["test"]) == 20 > len(sides["train"])
    assert built([*range(20), "last"]) == (sides, [])
    after, (warning,) = built(["new", *range(20), "last"])
    assert after == sides
    assert warning.startswith("21 games were renumbered")
    assert "split_games" in warning


def test_an_onnx_file_over_two_gibibytes_is_refused_unread(quick, tmp_path):
    made = settings(tmp_path)
    os.truncate(made["onnx"], 3 << 30)
    with pytest.raises(tensormill.Refused, match="the limit of an ONNX file is 2 GiB"):
        quick("positions", **made)


def write_database(path, rows, journal_mode):
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"PRAGMA journal_mode = {journal_mode}")
        connection.execute("CREATE TABLE t(id INTEGER PRIMARY KEY, fen)")
        connection.executemany("INSERT INTO t VALUES (?, ?)", [(n, FENS[0]) for n in range(rows)])
    return database.Database(path, "t")


def test_a_batch_stays_within_the_variables_that_old_sqlite_allows(tmp_path, monkeypatch):
    source, connect = write_database(tmp_path / "p.db", 2100, "delete"), sqlite3.connect

    def old_connect(*arguments, **options):
        (connection := connect(*arguments, **options)).setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return connection

    monkeypatch.setattr(sqlite3, "connect", old_connect)
    assert source.load(list(source.items())).ids.to_pylist() == list(range(2100))


def test_only_the_driver_reads_a_database_in_wal_mode_and_it_leaves_no_files(tmp_path):
    source = write_database(path := tmp_path / "p.db", 3, "wal")
    before = path.read_bytes(), path.stat().st_mtime_ns
    items = list(source.items())
    assert os.listdir(tmp_path) == ["p.db"]
    assert (path.read_bytes(), path.stat().st_mtime_ns) == before
    path.unlink()
    assert source.load(items).ids.to_pylist() == [0, 1, 2]
    assert [one.version for one in items] == [one.version for one in write_database(path, 3, "delete").items()]
