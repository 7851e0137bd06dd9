import json

import pyarrow.parquet as pq
import pytest

import tensormill
from made import files
from tensormill.cli import run


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[1] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("pattern", ["dataset/arrays/*/values/c*", "dataset/rows/*", "dataset/ledgers/*", "data.npz"])
def test_verify_names_a_damaged_file_and_repair_redoes_only_that(build, tmp_path, capsys, pattern):
    inputs, out = files.settings(tmp_path, 30) | {"export": "npz"}, tmp_path / "out"
    whole = build("files", **inputs)
    assert run(["verify", str(out)]) == 0
    victim = max(out.glob(pattern))
    keys = [] if pattern == "data.npz" else pq.read_table(max(out.glob("dataset/rows/*")))["name"].to_pylist()
    flip_a_byte(victim)
    files.calls(tmp_path)

    assert run(["verify", str(out), "--repair"]) == 1

    assert f"{victim}: does not match its checksum" in capsys.readouterr().out
    assert build("files", **inputs).digest == whole.digest
    assert files.calls(tmp_path) == list(map(int, keys))
    assert run(["verify", str(out)]) == 0


def test_a_part_that_was_deleted_is_built_again_unasked(build, tmp_path):
    inputs = files.settings(tmp_path)
    whole = build("files", **inputs)
    part = max((tmp_path / "out").glob("dataset/rows/*"))
    lost = pq.read_metadata(part).num_rows
    part.unlink()
    again = build("files", **inputs)
    assert again.digest == whole.digest and again.items.built == lost > 0


def test_a_newer_format_is_refused_by_name_even_with_overwrite(build, tmp_path):
    inputs, path = files.settings(tmp_path, 2), tmp_path / "out/dataset/manifest.json"
    build("files", **inputs)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    for use in (lambda: tensormill.open_dataset(tmp_path / "out"), lambda: build("files", **inputs, overwrite=True)):
        with pytest.raises(tensormill.Refused, match="format version 99 is newer"):
            use()
