"""A dataset in a bucket keeps the promises of one in a folder."""

import importlib.metadata
import itertools
import json
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

import needs
import proxy as faults
import servers
import tensormill
from commands import cli
from core.test_histories import Histories
from made import episodes, media
from made.numbers import Numbers
from scripted import Script
from tensormill import Refused, Unfinished
from tensormill.cli import main
from tensormill.dataset.manifest import dataset_store, version_numbers
from tensormill.dataset.verify import verify
from tensormill.store import client


def test_every_history_ends_as_a_fresh_build(bucket, monkeypatch):
    """For a longer run, set HISTORIES as for the test of folders."""
    monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: importlib.metadata.EntryPoints())
    numbers = itertools.count()

    class InBucket(Histories):
        def new_out(self):
            return f"{bucket}/{next(numbers)}"

    examples = int(os.environ.get("HISTORIES", 2))
    how = settings(max_examples=examples, stateful_step_count=14, phases=[Phase.generate], report_multiple_bugs=False)
    run_state_machine_as_test(InBucket, settings=how)


def test_commands_take_a_url(quick, s3, bucket, tmp_path, capsys, monkeypatch):
    out, inputs = f"{bucket}/my sets/é", media.settings(tmp_path / "raw")
    quick("media", out_dir=out, limit=3, **inputs)
    digest = quick("media", out_dir=out, **inputs).digest

    def run(*words, expect=0):
        capsys.readouterr()
        monkeypatch.setattr("sys.argv", ["tensormill", *words])
        with pytest.raises(SystemExit) as ended:
            main()
        assert ended.value.code == expect
        return capsys.readouterr().out

    assert json.loads(run("status", out, "--json"))["digest"] == digest
    run("tag", out, "first", "--version", "1")
    assert "first" in run("versions", out) and "3" in run("diff", out)
    run("failures", out)
    assert f"{out}/report.html" in run("report", out)
    assert out in repr(tensormill.open_dataset(out)) and len(tensormill.open_dataset(out, version="first")) == 3
    servers.put(s3, f"{out}/data.npz", b"damaged")
    assert f"{out}/data.npz" in run("verify", out, expect=1)
    assert b"<html" in (servers.download(s3, out, tmp_path / "copy") / "report.html").read_bytes()


def test_a_copy_between_a_folder_and_a_bucket_is_the_same_dataset(quick, s3, bucket, tmp_path):
    inputs = episodes.settings(tmp_path / "raw")
    quick("episodes", limit=4, **inputs)
    there = quick("episodes", out_dir=servers.upload(s3, tmp_path / "out", bucket), **inputs)
    back = quick("episodes", out_dir=servers.download(s3, bucket, tmp_path / "back"), **inputs)
    assert (there.items.built, there.items.reused, back.items.built) == (4, 4, 0)
    assert there.digest == back.digest == quick("episodes", **inputs).digest
    assert verify(dataset_store(bucket)) == verify(dataset_store(tmp_path / "back")) == []


def test_of_racing_writers_exactly_one_creates_a_file(bucket):
    needs.program("minio")  # moto tests the condition and writes in two steps, so two writers can win.
    store = dataset_store(bucket)
    with ThreadPoolExecutor(8) as pool:
        for name in map(str, range(5)):
            won = list(pool.map(lambda writer, name=name: store.put_if_absent(name, bytes([writer])), range(8)))
            assert sum(won) == 1 and store.read(name) == bytes([won.index(True)])


def test_of_two_drivers_that_reach_the_commit_together_exactly_one_commits(quick, bucket, proxy):
    """The first loses its lock while its commit is on the way, and both commits are then let through at once."""
    needs.program("minio")
    store, first_is_there, both = dataset_store(bucket), threading.Event(), threading.Barrier(2, timeout=120)

    def hold_commits(request):
        if request.method == "PUT" and "/versions/" in request.path:
            first_is_there.set()
            both.wait()

    proxy.fault_of = hold_commits
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(quick, Numbers, Script(), bucket, limit=3)
        assert first_is_there.wait(120)
        store.discard(["lock.json"])
        second = pool.submit(quick, Numbers, Script(), bucket)
    proxy.fault_of = lambda request: None
    assert (
        version_numbers(store) == [1]
        and list(tensormill.open_dataset(bucket))
        and isinstance(first.exception(), Unfinished)
    )
    assert second.exception() is None or isinstance(second.exception(), Unfinished)
    assert quick(Numbers, out_dir=bucket).digest == quick(Numbers).digest and verify(store) == []


def test_lost_answers_throttling_and_stalls_change_nothing(quick, s3, bucket, proxy, tmp_path, monkeypatch):
    inputs, rng = episodes.settings(tmp_path / "raw"), random.Random(1)
    servers.upload(s3, inputs["store"], f"{bucket}/raw")
    monkeypatch.setenv(client.TIMEOUT, "1")
    seen, stalls = set(), iter([faults.STALLED] * 2)

    def fault_of(request):
        """Every commit and every lock loses its first answer. No request fails twice, so that the outcome is sure."""
        if request in seen or seen.add(request):
            return None
        if request.method == "PUT" and ("/versions/" in request.path or "lock" in request.path):
            return faults.DROPPED
        if ".tar.zst" in request.path or "/rows/" in request.path:
            return next(stalls, None) or rng.choice([faults.BUSY, faults.DROPPED, faults.CUT])
        return rng.choice([faults.BUSY, faults.DROPPED, faults.CUT, None, None, None])

    proxy.fault_of = fault_of
    built = quick("episodes", out_dir=f"{bucket}/out", **inputs | {"store": f"{bucket}/raw"})
    assert (built.digest, built.items.failed, built.version) == (quick("episodes", **inputs).digest, 0, 1)
    assert set(proxy.faults) == {faults.BUSY, faults.DROPPED, faults.CUT, faults.STALLED}
    assert verify(dataset_store(f"{bucket}/out")) == []


def test_expired_credentials_are_an_outage_and_the_same_command_resumes(quick, s3, bucket, proxy, tmp_path):
    inputs = episodes.settings(tmp_path / "raw")
    remote = inputs | {"store": servers.upload(s3, inputs["store"], f"{bucket}/raw"), "outage_retries": 0}
    last = max(inputs["store"].rglob("*.tar.zst")).relative_to(inputs["store"]).as_posix()
    proxy.fault_of = lambda request: faults.EXPIRED if request.path.endswith(last) else None
    with pytest.raises(Unfinished, match="Renew the credentials"):
        quick("episodes", out_dir=f"{bucket}/out", **remote)
    proxy.fault_of = lambda request: None
    resumed = quick("episodes", out_dir=f"{bucket}/out", **remote)
    assert resumed.items.reused and not resumed.items.failed and resumed.digest == quick("episodes", **inputs).digest


def test_garage_is_refused(quick, tmp_path, monkeypatch):
    needs.program("garage")
    with servers.garage(tmp_path) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(Refused, match="does not honour put-if-absent"):
            quick(Numbers, out_dir="s3://sets/numbers")
        assert dataset_store("s3://sets/numbers").names() == []


@pytest.mark.parametrize(
    ("url", "cure"),
    [
        ("s3://no-such-bucket/x", "no such bucket.*create it"),
        ("s3://key:hunter2@raw/x", "holds a port or credentials"),
        ("https://127.0.0.1/x", "only s3://, gs:// and az://"),
    ],
)
def test_a_wrong_url_is_refused_with_the_cure(quick, s3, tmp_path, url, cure):
    (tmp_path / "my.py").write_text("def f(path):\n    return {}\n")
    for place in ({"inputs": url}, {"inputs": str(tmp_path), "out_dir": url}):
        with pytest.raises(Refused, match=cure) as refusal:
            quick("files", function=f"{tmp_path}/my.py:f", **place)
        assert "hunter2" not in str(refusal.value) and os.listdir(tmp_path) in (["my.py"], ["__pycache__", "my.py"])


def test_a_wrong_endpoint_or_key_is_refused_with_the_cure(bucket, monkeypatch):
    with servers.reserved_port() as closed, monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(Refused, match=r"cannot connect.*AWS_ENDPOINT_URL"):
            tensormill.open_dataset(bucket)
    needs.program("minio")  # moto takes any key.
    ran = cli("status", bucket, expect=2, env=os.environ | {"AWS_SECRET_ACCESS_KEY": "a-wrong-secret"})
    assert "AWS_SECRET_ACCESS_KEY" in ran.stderr and "a-wrong-secret" not in ran.stderr
