"""Episodes in every form, on demand: archives, folders and single tables, sound and damaged."""

import gzip
import io
import json
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from fuzz import episodes_files
from made.episodes import T0_S, json_lines, members, spec, write_episode
from tensormill import Refused
from tensormill.episodes import Rejected, open_episode, tensor_windows
from tensormill.episodes.store import archives
from tensormill.episodes.synthetic import pack

ONE_TABLE = spec(
    streams={"data": {"time": "time", "unit": "iso"}},
    labels={"stream": "data", "field": "fault", "classes": [0, 1]},
    channels=[{"name": "temp", "stream": "data", "field": "Temp °C", "kind": "gauge", "interp": "mean"}],
)
CLEAN = "time,Temp °C,fault\n" + "".join(f"2026-03-14 09:00:0{k},{k}.5,{int(k > 2)}\n" for k in range(6))


def windows(path, document=None, **overrides):
    return tensor_windows(open_episode(path), document or spec(), **overrides)


def table_windows(tmp_path, content, name="a.csv", document=ONE_TABLE):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return windows(tmp_path / name, document)


def assert_made_values(found):
    X, y, t_center, mask, info = found
    assert X[1].tolist() == [[2.5, 3.5, 4.5, 5.5], [4, 6, 8, 10], [100] * 4]
    assert (y.tolist(), t_center.tolist(), mask.sum()) == ([0, 0, 1, 1], [2, 4, 6, 8], 4 * 3 * 4 - 1)
    assert (info["status"], info["reasons"], info["episode_id"]) == ("accepted", [], "a")


def assert_clean_values(found):
    assert found.X.tolist() == [[[0.5, 1.5, 2.5, 3.5]], [[2.5, 3.5, 4.5, 5.5]]]
    assert (found.y.tolist(), found.info["reasons"]) == ([0, 1], [])


@pytest.mark.parametrize("prefix", ["", "./", "wrapper/"])
@pytest.mark.parametrize("name", ["a.tar.zst", "a.tar", "a.tar.gz", "a.tgz", "a.zip"])
def test_every_archive_gives_the_same_windows(name, prefix, tmp_path):
    files = {prefix + file: content for file, content in members().items()} | {"__MACOSX/._net.csv": b"\0"}
    assert_made_values(windows(write_episode(tmp_path / name, files)))


@pytest.mark.parametrize("name", ["a", "a.zip", "a.tar"])
def test_only_the_native_archive_needs_meta_json_and_exact_names(name, tmp_path):
    files = members()
    del files["meta.json"]
    files["NET.csv.gz"] = gzip.compress(files.pop("net.csv").replace(b",", b";").replace(b"rx b", b" RX B"))
    assert_made_values(windows(write_episode(tmp_path / name, files)))
    with pytest.raises(Rejected, match="bad_meta"):
        open_episode(write_episode(tmp_path / "a.tar.zst", files))


@pytest.mark.parametrize(
    "change", [lambda text: text.encode("utf-16"), lambda text: text.replace('"mem"', '"Mem"').encode()]
)
def test_json_lines_outside_the_native_archive_are_forgiven(change, tmp_path):
    files = members()
    assert_made_values(
        windows(write_episode(tmp_path / "a", files | {"proc.jsonl": change(files["proc.jsonl"].decode())}))
    )


def test_a_parquet_stream_may_hold_structs_and_lists(tmp_path):
    files = members()
    rows = list(map(json.loads, files.pop("proc.jsonl").splitlines()))
    pq.write_table(pa.Table.from_pylist(rows), write_episode(tmp_path / "a", files) / "proc.parquet")
    assert_made_values(windows(tmp_path / "a"))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Logger 7, March\n\n" + CLEAN.upper().replace("\n2026", "\n\n2026"),
        CLEAN.replace("2026-03-14", "14/03/2026"),
        CLEAN.replace("2026-03-14 ", ""),
        CLEAN.replace(",0\n", ",FALSE\n").replace(",1\n", ",1.0\n"),
        CLEAN.replace("4.5,1", "4.5,").replace("5.5,1", "5.5,n/a"),
    ],
    ids=["clean", "european", "utf-16", "title", "day-first", "no-date", "spelled-labels", "blank-labels"],
)
def test_a_single_table_is_an_episode_however_it_was_saved(content, tmp_path):
    assert_clean_values(table_windows(tmp_path, content))


def test_single_json_lines_and_parquet_files_are_episodes(tmp_path):
    rows = [{"time": f"2026-03-14T09:00:0{k}", "Temp °C": k + 0.5, "fault": k > 2} for k in range(6)]
    assert_clean_values(table_windows(tmp_path, json_lines(rows), "a.jsonl"))
    table = pa.Table.from_pylist(rows)
    pq.write_table(table.set_column(0, "time", table["time"].cast(pa.timestamp("ms"))), tmp_path / "a.parquet")
    assert_clean_values(windows(tmp_path / "a.parquet", ONE_TABLE))


def test_the_date_may_have_a_column_of_its_own(tmp_path):
    document = ONE_TABLE | {"streams": {"data": {"date": "day", "time": "time", "unit": "iso"}}}
    found = table_windows(tmp_path, "day," + CLEAN.replace("-14 ", "-14,"), document=document)
    assert_clean_values(found)
    assert found.info["t0_ns"] == np.datetime64("2026-03-14T09:00", "ns").astype(int)


def test_a_label_matches_its_class_however_its_accents_are_composed(tmp_path):
    document = ONE_TABLE | {"labels": {"stream": "data", "field": "fault", "classes": ["0", "arr\u00eat"]}}
    assert_clean_values(table_windows(tmp_path, CLEAN.replace(",1\n", ",arre\u0302t\n"), document=document))


def test_a_row_of_units_or_totals_is_dropped_and_reported(tmp_path):
    found = table_windows(tmp_path, CLEAN.replace("fault\n", "fault\nUTC,°C,-\n") + "Total,18,3\n")
    assert (found.X[0, 0].tolist(), found.info["reasons"]) == ([0.5, 1.5, 2.5, 3.5], ["bad_rows:data"])


def test_a_table_without_the_label_column_is_degraded(tmp_path):
    found = table_windows(tmp_path, CLEAN.replace("fault", "other"))
    assert (found.y.tolist(), found.info["status"], found.info["reasons"]) == (
        [-1, -1],
        "degraded",
        ["unlabelled_windows"],
    )


@pytest.mark.parametrize(
    ("old", "new", "reason", "detail"),
    [
        ("Temp °C", "Tmp °C", "missing_column:Temp °C", 'did you mean "Tmp °C"'),
        (".5,", ".5 deg,", "unreadable_column:Temp °C", 'line 2, column "Temp °C": "0.5 deg" is not a number'),
        ("time", "when", "missing_stream:data", 'no column "time"'),
        ("2026-03-14 ", "day ", "missing_stream:data", 'column "time": "day 09:00:00" is not a date'),
        ("2026-03-14 09:00:02", "", "bad_rows:data", "line 4"),
        ("5.5,1", "5.5,2", "unknown_label", '"2" is not among the classes'),
        ("2026-03-14", "03/04/2026", "unreadable", "--date-order dmy"),
    ],
)
def test_a_misread_is_reported_by_name(old, new, reason, detail, tmp_path):
    assert detail in table_windows(tmp_path, CLEAN.replace(old, new)).info["details"][reason]


def test_keywords_override_the_spec_and_labels_are_not_needed(tmp_path):
    files = members()
    del files["labels.jsonl"]
    path = write_episode(tmp_path / "lab/a.tar.zst", files)
    X, y, t_center, _, info = windows(path, hz=2, window_s=1.5, stride_s=7)
    assert (X[:, 0].tolist(), y.tolist(), t_center.tolist()) == ([[0.5, 1, 1.5], [7.5, 8, 8.5]], [-1, -1], [0.75, 7.75])
    assert (info["host_id"], info["t0_ns"], X.flags.writeable) == ("lab", T0_S * 10**9, True)
    with pytest.raises(Refused, match="window_s"):
        windows(path, window_s=1.5)


def test_labels_far_from_the_telemetry_do_not_overflow(tmp_path):
    labels = json_lines([{"t": -9 * 10**9, "phase": "busy"}, {"t": 9 * 10**9, "phase": "calm"}])
    assert windows(write_episode(tmp_path / "a.tar.zst", members() | {"labels.jsonl": labels})).y.tolist() == [1] * 4


def test_windows_on_demand_import_no_dask_zarr_or_hdf5(tmp_path):
    paths = [str(write_episode(tmp_path / name, members())) for name in ("a.tar.zst", "a.zip")]
    script = f"""
import sys
from tensormill.episodes import open_episode, tensor_windows
print([len(tensor_windows(open_episode(path), {spec()!r}).X) for path in {paths!r}])
print(sorted({{"dask", "distributed", "zarr", "h5py"}} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split("\n")[:2] == ["[4, 4]", "[]"]


def test_frames_may_be_several_skippable_and_without_a_size(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_HELD_BYTES", 100)
    tar, compress = zstandard.decompress(pack(members())), zstandard.ZstdCompressor(write_content_size=False).compress
    skippable = b"\x50\x2a\x4d\x18\x02\0\0\0ab"
    (tmp_path / "a.tar.zst").write_bytes(skippable + zstandard.compress(tar[:700]) + skippable + compress(tar[700:]))
    assert_made_values(windows(tmp_path / "a.tar.zst"))


@pytest.mark.parametrize("name", ["a.tar.zst", "a.tar", "a.tar.gz", "a.zip"])
def test_a_truncated_archive_is_unreadable(name, tmp_path):
    content = (path := write_episode(tmp_path / name, members())).read_bytes()
    path.write_bytes(content[: 1700 if name == "a.tar" else -3])
    with pytest.raises(Rejected, match="unreadable"):
        open_episode(path)


def test_a_damaged_header_inside_a_tar_is_not_taken_for_its_end(tmp_path):
    content = (path := write_episode(tmp_path / "a.tar", members())).read_bytes()
    path.write_bytes(content.replace(b"net.csv", b"net.csw"))
    with pytest.raises(Rejected, match="damaged header"):
        open_episode(path)


@pytest.mark.parametrize("name", ["a.tar.zst", "sized.tar.zst", "a.tar.gz", "a.zip"])
def test_an_archive_past_the_limit_is_rejected_without_being_unpacked(name, tmp_path):
    zeros, packed = bytes(1 << 20), io.BytesIO()
    if name == "a.zip":
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("zeros", zeros * 64)
    else:
        frame = (
            gzip.compress(zeros) if name == "a.tar.gz" else zstandard.compress(zeros * (1 if name[0] == "a" else 64))
        )
        packed.write(frame * 500)
    (tmp_path / name).write_bytes(packed.getvalue())
    tracemalloc.start()
    try:
        with pytest.raises(Rejected, match="past the limit of 4,000,000 bytes"):
            open_episode(tmp_path / name, max_unpacked_bytes=4_000_000)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@given(st.randoms(use_true_random=True))
def test_damaged_files_and_specs_are_rejected_or_refused_but_never_crash(rng):
    episodes_files.once(rng)


def test_a_small_parquet_file_of_very_many_rows_is_past_the_limit(tmp_path):
    pq.write_table(pa.table({"t": np.zeros(1_000_000, np.int64)}), tmp_path / "a.parquet")
    info = tensor_windows(open_episode(tmp_path / "a.parquet", max_unpacked_bytes=4_000_000), spec()).info
    assert "unpacks past the limit" in info["details"]["unreadable"]
