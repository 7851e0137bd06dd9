"""What someone sees who edits a function and runs it again."""

import os
from dataclasses import dataclass

import pytest

import tensormill
from commands import cli
from tensormill.cli import run

SOURCE = """
def parse(text):
    return int(text)

def load(path):
    if path.stem == "stop":
        breakpoint()
    return None if path.stem.startswith("skip") else {"n": parse(path.read_text()), "x": [1.5, 2.5]}
"""


@pytest.fixture
def flags(tmp_path):
    (tmp_path / "raw").mkdir()
    for name, text in {"a": "1", "bad1": "x", "bad2": "y", "skip1": "", "stop": "5"}.items():
        (tmp_path / "raw" / name).write_text(text)
    (tmp_path / "my.py").write_text(SOURCE)
    return {"inputs": tmp_path / "raw", "function": f"{tmp_path}/my.py:load"}


def test_a_bug_shows_the_users_own_frames_once_and_every_build_ends_with_the_reasons(build, flags, tmp_path, capsys):
    (tmp_path / "raw/stop").unlink()
    build("files", **flags)
    first = capsys.readouterr().err
    assert first.count('my.py", line 3, in parse') == 1 and "task.py" not in first
    build("files", **flags)
    for said in (first, capsys.readouterr().err):
        assert "2 failed: ValueError: invalid literal" in said and '1 skipped: returned None ("skip1")' in said
    run(["failures", str(tmp_path / "out")])
    assert capsys.readouterr().out.splitlines()[0] == "2 items failed for like reasons"


def test_debug_runs_one_item_here_and_writes_nothing(flags, tmp_path):
    command = ["build", "files", "--inputs", "raw", "--function", "my.py:load", "--out-dir", "out", "--debug"]
    assert "a: 1 row\n    n (int64): 1\n    x (float64[*]): shape [2], [1.5 2.5]" in cli(*command, cwd=tmp_path).stdout
    assert "line 3, in parse" in cli(*command, "bad2", cwd=tmp_path, expect=3).stdout
    (tmp_path / "keys").write_text("p path.stem * 2\nc\n")
    with open(tmp_path / "keys") as keys:
        assert "'stopstop'" in cli(*command, "stop", cwd=tmp_path, stdin=keys).stdout
    assert "out" not in os.listdir(tmp_path)


def test_a_pipelines_own_settings_win_over_flags_that_came_later(quick, tmp_path):
    @dataclass(frozen=True)
    class Own:
        force: float = 1.0
        debug: bool = False

    class Push(tensormill.Pipeline):
        Settings, source = Own, "a spring"

        def items(self):
            return [tensormill.Item("a")]

        def process(self, item):
            return {"force": self.settings.force, "debug": self.settings.debug}

    quick(Push, force=2.5, debug=True)
    assert tensormill.open_dataset(tmp_path / "out")[0] == {"force": 2.5, "debug": True}
