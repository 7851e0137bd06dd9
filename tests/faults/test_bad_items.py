import re
from pathlib import Path

from commands import cli
from faults import every_source
from made import files


def test_five_kinds_of_bad_item_each_cost_that_item_alone(tmp_path):
    files.settings(tmp_path, 300, raise_=[7], segfault=[60], exit=[61], hang=[150], swell=[299])
    command = [*files.arguments(tmp_path), "--workers", 2, "--item-timeout", 8, "--memory-limit", "500MB", "--json"]

    ran = cli(*command, expect=3)

    assert ran.json["items"] == {"total": 300, "built": 295, "reused": 0, "skipped": 0, "failed": 5}
    assert {Path(file).name for file in re.findall(r'File "(.+?)", line', ran.stderr)} == {"my.py"}
    assert "distributed" not in ran.stderr
    found = cli("failures", tmp_path / "out", "--json").json
    assert {item["key"]: item["reason"] for item in found} == {
        "0007.txt": "ValueError: bad <b>bytes</b>",
        "0060.txt": "crashed its worker: Segmentation fault (SIGSEGV)",
        "0061.txt": "ended its worker process with exit code 7",
        "0150.txt": "timed out after 8 s (--item-timeout)",
        "0299.txt": "outgrew the worker's memory limit of 477 MiB (--memory-limit)",
    }
    assert [item["key"] for item in found if "my.py" in item["traceback"]] == ["0007.txt", "0060.txt", "0150.txt"]

    files.calls(tmp_path)
    assert cli(*command, expect=3).json["items"]["reused"] == 295
    assert files.calls(tmp_path) == []

    harmless = files.LOADER.replace("word, *numbers = ", "word = 'plain'; _, *numbers = ")
    (tmp_path / "my.py").write_text(harmless)
    assert cli(*command, "--retry-failed", "--keep-built").json["rows"] == 300
    assert files.calls(tmp_path) == [7, 60, 61, 150, 299]


def test_bad_rows_inside_batches_of_a_thousand_cost_one_row_each(tmp_path):
    every_source.poison(tmp_path, "parquet")
