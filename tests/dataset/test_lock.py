import json
import os
import time

import pytest

from tensormill import Refused, Unfinished
from tensormill.store.folder import Folder
from tensormill.store.lock import LOCK, Lock


def leave_lock(folder, silent_s, **changes):
    with Lock(Folder(folder)):
        holder = json.loads((folder / LOCK).read_text())
    (folder / LOCK).write_text(json.dumps(holder | changes))
    os.utime(folder / LOCK, (time.time() - silent_s,) * 2)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)


def test_a_lock_that_looks_old_but_still_beats_is_held(tmp_path, monkeypatch):
    leave_lock(tmp_path, 90, host="node17")
    monkeypatch.setattr(time, "sleep", lambda seconds: os.utime(tmp_path / LOCK, (time.time() - 85,) * 2))
    with pytest.raises(Refused, match="on node17"), Lock(Folder(tmp_path)):
        pass


def test_another_nodes_lock_holds_until_a_minute_of_silence(tmp_path):
    leave_lock(tmp_path, 30, host="node17")
    with pytest.raises(Refused, match="on node17"), Lock(Folder(tmp_path)):
        pass
    leave_lock(tmp_path / "other", 61, host="node17")
    with Lock(Folder(tmp_path / "other")):
        assert "node17" not in (tmp_path / "other" / LOCK).read_text()


def test_a_process_that_only_shares_the_holders_pid_does_not_hold_the_lock(tmp_path):
    leave_lock(tmp_path, 0, started_s=-100)
    with Lock(Folder(tmp_path)):
        assert "-100" not in (tmp_path / LOCK).read_text()


def test_a_holder_that_lost_its_lock_commits_nothing_and_leaves_it(tmp_path):
    with Lock(Folder(tmp_path)) as lock:
        (tmp_path / LOCK).write_text("another's")
        with pytest.raises(Unfinished, match="took this folder over"):
            lock.confirm()
    assert (tmp_path / LOCK).exists()
