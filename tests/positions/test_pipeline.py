import json
import os
import signal
import subprocess
import sys

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

import tensormill
from commands import cli, started, wait_until
from made.positions import FENS, exported, fens, run_network, settings, write_network, write_table
from needs import shared
from tensormill import Refused
from tensormill.api.building import export
from tensormill.dataset.manifest import dataset_store, require_manifest
from tensormill.dataset.status import failures
from tensormill.positions import heuristic_values, input_planes


@pytest.fixture
def made(tmp_path):
    return settings(tmp_path)


def test_the_export_has_the_usual_layout_with_rows_aligned(build, made, tmp_path):
    out, sizes = tmp_path / "out", {"write_batch_rows": 4, "parquet_shard_rows": 10, "hdf5_chunk_rows": 5}
    build("positions", **made, **sizes, input_format=3)
    (table, tensors), measures = exported(out), heuristic_values(fens(24))
    assert table.to_pydict() == {
        "sample_idx": list(range(24)),
        "db_id": list(range(1, 72, 3)),
        "fen": fens(24),
        **{name: values.tolist() for name, values in measures.items()},
        "rating": list(range(1200, 1800, 25)),
    }
    assert table.column_names == ["sample_idx", "db_id", "fen", *measures, "rating"]
    for key, name in (("policy", "/output/policy"), ("wdl", "/output/wdl"), ("probe_body_relu", "/body/grid")):
        expected = run_network(made["onnx"], input_planes(fens(24), 3), name)
        np.testing.assert_allclose(tensors[key], expected, atol=1e-5, strict=True)
    shards = [pq.read_metadata(out / "parquet" / f"part-0000{number}.parquet") for number in range(3)]
    assert [(shard.num_rows, shard.num_row_groups) for shard in shards] == [(10, 3), (10, 3), (4, 1)]
    assert shards[0].row_group(0).column(0).compression == "ZSTD"
    with h5py.File(out / "tensors.h5") as file:
        assert {(one.chunks[0], one.compression, one.shuffle) for one in file.values()} == {(5, "gzip", True)}
        assert dict(file.attrs) == {
            "probes": '[{"onnx_name": "/body/relu", "dataset_key": "probe_body_relu"}]',
            "tensor_datasets": '["policy", "wdl", "probe_body_relu"]',
            "onnx_path": str(made["onnx"]),
            "db_path": str(made["db"]),
            "sqlite_table": "sampled_positions",
        }
    manifest = json.loads((out / "export_manifest.json").read_text())
    assert manifest.pop("elapsed_sec") > 0
    assert manifest == sizes | {
        "exported_rows": 24,
        "errors_skipped": 0,
        "parquet_shards": 3,
        "parquet_dir": "parquet",
        "hdf5_file": "tensors.h5",
        "hdf5_tensor_shapes": {"policy": [24, 1858], "wdl": [24, 3], "probe_body_relu": [24, 64, 4]},
    }
    assert np.array_equal(tensormill.open_dataset(out)[7]["policy"], tensors["policy"][7])


def test_other_sizes_redo_only_the_export_which_needs_no_inputs(build, client, made, tmp_path):
    build("positions", **made, parquet_shard_rows=5)
    assert build("positions", **made, parquet_shard_rows=20).items.built == 0
    assert sorted(os.listdir(tmp_path / "out" / "parquet")) == ["part-00000.parquet", "part-00001.parquet"]
    made["db"].unlink()
    made["onnx"].unlink()
    export(tmp_path / "out", "positions", client, hdf5_chunk_rows=1)
    with h5py.File(tmp_path / "out" / "tensors.h5") as file:
        assert file["policy"].chunks == (1, 1858)


def test_a_moved_network_costs_nothing_and_another_one_is_refused(build, made, tmp_path):
    build("positions", **made)
    made["onnx"] = made["onnx"].rename(tmp_path / "moved.onnx")
    assert build("positions", **made).items.built == 0
    write_network(made["onnx"], seed=1)
    with pytest.raises(Refused, match="--onnx of network changed"):
        build("positions", **made)


def test_a_table_of_only_bad_rows_gives_an_empty_export(build, made, tmp_path):
    made["db"] = write_table(tmp_path / "bad.db", "id, fen", [(number, "bad") for number in range(60)])
    assert build("positions", **made).items.failed == 60
    assert json.loads((tmp_path / "out" / "export_manifest.json").read_text())["errors_skipped"] == 60
    with h5py.File(tmp_path / "out" / "tensors.h5") as file:
        assert file["policy"].shape == (0, 1858)


def test_own_heuristics_replace_the_twelve_without_running_the_network_again(build, made, tmp_path):
    out = tmp_path / "out"
    build("positions", **made)
    _, before = exported(out)
    spent_s = require_manifest(dataset_store(out)).seconds["network on cpu"]
    (tmp_path / "my.py").write_text("def fn(fen):\n    return {'side': fen.split()[1], 'rating': len(fen)}\n")
    with pytest.raises(Refused, match="--heuristics"):
        build("positions", **made, heuristics=f"{tmp_path}/my.py:fn")
    build("positions", **made, heuristics=f"{tmp_path}/my.py:fn", overwrite=True)
    table, after = exported(out)
    assert table.column_names == ["sample_idx", "db_id", "fen", "side", "heuristic_rating", "rating"]
    assert table["heuristic_rating"].to_pylist() == list(map(len, fens(24)))
    assert all(np.array_equal(before[key], after[key]) for key in before)
    assert require_manifest(dataset_store(out)).seconds.get("network", spent_s) == spent_s


def test_an_error_in_own_heuristics_fails_that_position_alone(build, made, tmp_path):
    summary = build("positions", **made, heuristics=lambda fen: {"share": 1 / fen.count("Q")})
    failed = failures(dataset_store(tmp_path / "out"))
    assert (summary.rows, len(failed), failed[0]["key"]) == (16, 8, "10")
    assert failed[0]["reason"].startswith("ZeroDivisionError")
    table, tensors = exported(tmp_path / "out")
    expected = run_network(made["onnx"], input_planes(table["fen"].to_pylist()), "/output/wdl")
    np.testing.assert_allclose(tensors["wdl"], expected, atol=1e-5)


def test_a_killed_build_resumes_to_the_same_tensors(build, tmp_path):
    db = write_table(tmp_path / "p.db", "id INTEGER PRIMARY KEY, fen", list(enumerate(fens(300))))
    (tmp_path / "my.py").write_text(
        "import os, time\n"
        "def fn(fen):\n"
        "    if 'HOLD' in os.environ and fen.endswith(' 45 60'):\n"
        "        open(os.environ['HOLD'], 'w').close()\n"
        "        time.sleep(600)\n"
        "    return {'length': len(fen)}\n"
    )
    given = {"db": db, "onnx": shared("positions", "maia-1500.onnx"), "heuristics": f"{tmp_path}/my.py:fn"}
    flags = [*(f"--{name}={value}" for name, value in given.items()), "--workers=1", "--dashboard-address=127.0.0.1:0"]
    held = tmp_path / "held"
    with started("build", "positions", "--out-dir", tmp_path / "out", *flags, env=os.environ | {"HOLD": held}) as run:
        wait_until(held.exists)
        os.killpg(run.pid, signal.SIGKILL)
        run.wait()
    resumed, whole = build("positions", **given), build("positions", tmp_path / "whole", **given)
    assert 0 < resumed.items.reused < 300
    assert resumed.digest == whole.digest
    (table, tensors), (whole_table, whole_tensors) = exported(tmp_path / "out"), exported(tmp_path / "whole")
    assert table == whole_table
    assert all(np.array_equal(tensors[key], whole_tensors[key]) for key in ("policy", "wdl"))


def test_list_probes_needs_only_the_network(made):
    assert "/body/relu" in cli("build", "positions", "--onnx", made["onnx"], "--list-probes").stdout


def test_nothing_under_the_gpl_is_imported(made, tmp_path):
    (tmp_path / "games.pgn").write_text(f'[FEN "{FENS[0]}"]\n1. e4 *')
    code = (
        "import sys; from tensormill import Batch; from tensormill.positions.pipeline import Positions\n"
        "p = Positions(input=sys.argv[1], onnx=sys.argv[2]); p.check(); p.setup()\n"
        "assert p.process_batch(Batch(list(p.items()))).values['wdl'].shape == (1, 3)\n"
        "assert not {'chess', 'lczero'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "games.pgn", made["onnx"]], check=True)
