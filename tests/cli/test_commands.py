import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

import tensormill
from commands import cli
from made import files
from tensormill.cli import run

OWN_PIPELINE = """
from dataclasses import dataclass
import tensormill

@dataclass(frozen=True)
class Settings:
    step: int = tensormill.setting(1, help="between numbers")

class Count(tensormill.Pipeline):
    Settings = Settings
    def items(self):
        return [tensormill.Item(str(n), n) for n in range(4)]
    def process(self, item):
        print("chatter")
        return {"n": item.value * self.settings.step}
"""


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--wokers", "2"], 'no flag --wokers; did you mean "--workers"'),
        (["--workers", "0"], "--workers must be at least 1"),
        (["--limit", "many"], "--limit must be a whole number"),
        (["--export", "hdf"], 'no export "hdf"; did you mean "hdf5"'),
        (["--inputs", "nowhere/*.txt"], "no files match"),
        (["--function", "my.py:laod"], 'does not define "laod"; did you mean "load"'),
        (["--function", "broken.py:load"], "broken.py, line 2"),
        (["--config", "recipe.toml"], 'recipe.toml: "limt" is not a setting; did you mean "limit"'),
        (["--memory-limit", "lots"], "such as 4GB"),
        (["--notify", "nonsense"], "not one that apprise knows"),
        (["--overwrite", "--keep-built"], "Give one of them"),
    ],
)
def test_a_bad_flag_is_refused_before_any_work(tmp_path, monkeypatch, capsys, flags, message):
    files.settings(tmp_path)
    (tmp_path / "broken.py").write_text("import os\ndef load(:\n")
    (tmp_path / "recipe.toml").write_text("limt = 3")
    monkeypatch.chdir(tmp_path)
    assert run([*map(str, files.arguments(tmp_path)), *flags]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", ["status", "failures", "verify", "report"])
def test_a_folder_without_a_dataset_is_refused(tmp_path, capsys, command):
    assert run([command, str(tmp_path)]) == 2
    assert "no dataset here" in capsys.readouterr().err


def test_help_imports_nothing_heavy():
    code = "import sys, tensormill.cli as c; c.run(['--help']); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_a_users_class_gets_flags_and_a_recipe_and_its_prints_stay_off_stdout(tmp_path):
    (tmp_path / "own.py").write_text(OWN_PIPELINE)
    (tmp_path / "recipe.toml").write_bytes(b'\xef\xbb\xbfstep = 5\r\nlimit = 1\r\nout-dir = "out"\r\n')
    (tmp_path / "zict.py").write_text("raise SystemExit('a file in the current folder stood in for a library')")
    script = [sys.executable, "-P", "-m", "tensormill"]
    flags = ["build", "own.py:Count", "--config", "recipe.toml", "--limit", "3", "--json"]
    ran = subprocess.run([*script, *flags], cwd=tmp_path, capture_output=True, text=True)
    assert json.loads(ran.stdout)["rows"] == 3 and "chatter" in ran.stderr
    (tmp_path / "own.py").unlink()
    cli("export", tmp_path / "out", "--to", "npz")
    assert np.load(tmp_path / "out/data.npz")["n"].tolist() == [0, 5, 10]


def test_a_script_needs_no_main_guard_and_may_build_twice(tmp_path):
    builds = "for step in (2, 3):\n    tensormill.build(Count, f'out{step}', step=step, log_level='warning')\n"
    (tmp_path / "script.py").write_text(OWN_PIPELINE + builds)
    ran = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr.replace("chatter", "").strip()) == (0, "")
    assert tensormill.open_dataset(tmp_path / "out3")[:]["n"].tolist() == [0, 3, 6, 9]


def test_an_entry_point_names_a_pipeline(build, tmp_path, monkeypatch):
    (tmp_path / "counting.py").write_text(OWN_PIPELINE)
    (info := tmp_path / "counting-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: counting\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tensormill.pipelines]\ncount = counting:Count\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert build("count", step=2).rows == 4


def test_a_dry_run_says_what_and_why_and_writes_nothing(build, tmp_path):
    build("files", **files.settings(tmp_path, 10))
    files.settings(tmp_path, 30)
    files.write(tmp_path, 2, salt=1)
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")}
    found = cli(*files.arguments(tmp_path), "--dry-run", "--json").json
    assert found["reasons"] == {"new": 20, "input changed": 1}
    assert found["bytes"] > 0 and found["files"] > 0 and found["warnings"] == []
    assert before == {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")}


def test_a_dry_run_warns_when_the_disk_is_too_small(tmp_path, monkeypatch, capsys):
    files.settings(tmp_path)
    monkeypatch.setattr("shutil.disk_usage", lambda path: type("Usage", (), {"free": 100}))
    assert run([*map(str, files.arguments(tmp_path)), "--dry-run"]) == 0
    assert "Warning: The disk is too small" in capsys.readouterr().out


@pytest.fixture
def endpoint():
    heard = []

    class Listener(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(401 if "secret" in self.path else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Listener) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"json://127.0.0.1:{server.server_port}/", heard
        server.shutdown()


def test_notifications_tell_of_progress_the_finish_and_a_stop(build, tmp_path, endpoint):
    url, heard = endpoint
    build("files", **files.settings(tmp_path), notify=url, notify_interval=0.001)
    assert "of 12 items" in heard[0]["message"]
    assert (heard[-1]["type"], heard[-1]["message"][:28]) == ("success", "Finished. 12 items: 12 built")
    with pytest.raises(tensormill.Unfinished):
        build("files", **files.settings(tmp_path, 60, "raise"), notify=url)
    assert heard[-1]["type"] == "failure"


def test_an_endpoint_that_refuses_is_named_once_and_its_url_is_not_shown(build, tmp_path, endpoint, capsys):
    url, heard = endpoint
    build("files", **files.settings(tmp_path), notify=[url, f"{url}secret"], notify_interval=0.001)
    (said,) = (line for line in capsys.readouterr().err.splitlines() if "--notify" in line)
    assert [one["type"] for one in heard[-2:]] == ["success", "success"]
    assert "URL 2 refused" in said and "secret" not in said


def test_an_endpoint_that_never_answers_does_not_harm_the_build(build, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        url = f"json://127.0.0.1:{deaf.getsockname()[1]}/"
        assert build("files", **files.settings(tmp_path), notify=url, notify_interval=0.001).rows == 12
