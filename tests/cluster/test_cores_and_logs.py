import logging

import tensormill
from commands import cli
from made import files
from tensormill_cluster.execution.log_relay import TOO_MANY, Throttle

REPORTS = """
import logging, os, threading
import pyarrow
from tensormill import toolkit

def load(path):
    log = logging.getLogger("tensormill")
    log.warning("the GPU is %s", "cold \\udce9")
    log.debug("not for the user")
    (helper := threading.Thread(target=log.info, args=[f"warming {path.name}"])).start()
    helper.join()
    return {"cores": toolkit.worker_cores(), "arrow": pyarrow.cpu_count(), "pid": os.getpid()}
"""


def test_local_workers_have_the_cores_asked_for_and_their_logs_are_shown_once(tmp_path):
    files.settings(tmp_path)
    (tmp_path / "my.py").write_text(REPORTS)
    ran = cli(*files.arguments(tmp_path), "--cores-per-worker", 300)
    rows = tensormill.open_dataset(tmp_path / "out")[:]
    assert (set(rows["cores"]), set(rows["arrow"]), len(set(rows["pid"]))) == ({300}, {300}, 1)
    assert [ran.stderr.count(text) for text in ("the GPU is cold", "warming", "not for the user")] == [1, 12, 0]


def test_a_borrowed_cluster_relays_logs_and_forgets_the_cores_and_the_handler(build, client, tmp_path, capsys):
    settings = files.settings(tmp_path)
    (tmp_path / "my.py").write_text(REPORTS)
    for cores in (3, None):
        build("files", tmp_path / str(cores), cores_per_worker=cores, log_level="warning", **settings)
        assert set(tensormill.open_dataset(tmp_path / str(cores))[:]["cores"]) == {cores or 1}
        said = capsys.readouterr().err
        assert (said.count("the GPU is cold"), said.count("warming")) == (1, 0)
    assert not any(client.run(lambda: len(logging.getLogger("tensormill").handlers)).values())


def test_a_flood_of_messages_is_cut_short_for_a_while():
    shown, now = [], 0.0
    throttle = Throttle(shown.append, lambda: now)
    for number in range(1000):
        throttle(str(number))
    now = 60.0
    throttle("0")
    throttle("999")
    assert shown == [*map(str, range(50)), TOO_MANY, "999"]
