import importlib
import json
import os
import signal
import socket
import threading
import urllib.error
import urllib.request
from dataclasses import replace

import dask
import pytest
from distributed import Client, LocalCluster, Security
from distributed.core import Status

import tensormill
from commands import wait_until
from made import files
from tensormill import cli
from tensormill.errors import Refused, Unfinished
from tensormill_cluster.backends.attached import inspect_workers, setting_warnings
from tensormill_cluster.dashboard.links import page_link
from tensormill_cluster.request import ClusterError
from tensormill_cluster.worker.preflight import Requirements, unmet_requirements


def local_cluster(workers, **options):
    return LocalCluster(
        n_workers=workers, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=False, **options
    )


def traces(client):
    scheduler = client.cluster.scheduler
    rules = scheduler.http_application.default_router.rules
    hooks = client.run(lambda dask_worker: "_on_worker_exit" in vars(dask_worker), nanny=True)
    plugins = [*scheduler.plugins, *scheduler.nanny_plugins, *scheduler.worker_plugins]
    transforms = [list(application.transforms) for application in scheduler.http_application.applications]
    return client.nthreads(), plugins, list(rules), hooks, transforms, set(vars(client.cluster))


def test_a_running_cluster_is_used_by_address_or_file_and_left_as_it_was(client, build, tmp_path):
    settings, address = files.settings(tmp_path), client.scheduler.address
    digest = build("files", **settings).digest
    (tmp_path / "scheduler.json").write_text(json.dumps({"address": address}))
    client.wait_for_workers(2)
    wait_until(lambda: "tensormill-build-page" not in client.cluster.scheduler.plugins)
    before = traces(client)
    for number, target in enumerate([address, tmp_path / "scheduler.json"]):
        assert tensormill.build("files", tmp_path / f"out{number}", cluster=target, **settings).digest == digest
    wait_until(lambda: traces(client) == before)
    with pytest.raises(urllib.error.HTTPError, match="404"):
        urllib.request.urlopen(page_link(client.dashboard_link))


def test_workers_limits_a_build_to_that_many_of_a_clusters_processes(build, tmp_path):
    settings = files.settings(tmp_path, 40)
    (tmp_path / "pid.py").write_text("import os, time\ndef f(path):\n  time.sleep(.02)\n  return {'pid': os.getpid()}")
    build("files", inputs=settings["inputs"], function=f"{tmp_path / 'pid.py'}:f", workers=1)
    assert len(set(tensormill.open_dataset(tmp_path / "out")[:]["pid"])) == 1


def test_a_tls_cluster_with_threads_is_attached_with_dasks_configuration_and_a_warning(tmp_path, capsys):
    security, settings = Security.temporary(), files.settings(tmp_path)
    keys = {"ca-file": security.tls_ca_file, "client.cert": security.tls_client_cert}
    keys["client.key"] = security.tls_client_key
    with local_cluster(1, threads_per_worker=2, protocol="tls", security=security) as cluster:
        with pytest.raises(Unfinished, match="needs its cluster's certificates"):
            tensormill.build("files", tmp_path / "out", cluster=cluster.scheduler_address, **settings)
        with dask.config.set({f"distributed.comm.tls.{name}": text for name, text in keys.items()}):
            summary = tensormill.build("files", tmp_path / "out", cluster=cluster.scheduler_address, **settings)
    assert summary.items.built == 12
    assert "workers have 2 threads, so --item-timeout is not enforced" in capsys.readouterr().err


def test_a_scheduler_without_workers_is_waited_for(tmp_path, capsys):
    with local_cluster(0, threads_per_worker=1) as cluster, Client(cluster, set_as_default=False) as client:
        assert cli.run(["cluster", "check", cluster.scheduler_address, "--wait", "0", "--out-dir", str(tmp_path)]) == 0
        assert "waiting for workers" in capsys.readouterr().out
        cluster.adapt(minimum=0, maximum=1, wait_count=1000)
        assert tensormill.build("files", tmp_path / "out", client, **files.settings(tmp_path)).items.built == 12


def test_a_build_ends_with_a_message_when_its_scheduler_goes(tmp_path):
    settings = files.settings(tmp_path, wait=[5])
    with local_cluster(1, threads_per_worker=1) as cluster:

        def close_midway():
            wait_until(lambda: files.was_called(tmp_path, 5))
            for nanny in cluster.workers.values():
                nanny.status = Status.closing_gracefully
                os.kill(nanny.pid, signal.SIGKILL)
            cluster.close()

        (closer := threading.Thread(target=close_midway)).start()
        with pytest.raises(Unfinished, match="connection to the Dask scheduler was lost"):
            tensormill.build("files", tmp_path / "out", cluster=cluster.scheduler_address, **settings)
        closer.join()


def test_an_address_at_which_nothing_listens_ends_in_a_message(tmp_path, monkeypatch):
    monkeypatch.setattr("tensormill_cluster.backends.attached._CONNECT_S", 1)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(Unfinished, match=f"No Dask scheduler answered at {address}"):
            tensormill.build("files", tmp_path / "out", cluster=address, **files.settings(tmp_path))


def test_a_client_and_a_cluster_together_are_refused(client, build, tmp_path):
    with pytest.raises(Refused, match="Give one of them"):
        build("files", cluster=client.scheduler.address, **files.settings(tmp_path))


def test_check_passes_a_fit_cluster_and_leaves_no_file(client, tmp_path, capsys):
    flags = ["--inputs", str(tmp_path), "--out-dir", str(tmp_path / "not" / "yet")]
    assert cli.run(["cluster", "check", client.scheduler.address, *flags]) == 0
    assert f"ok: they see {tmp_path}\nok: they can write {tmp_path}\n" in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == []


def test_check_takes_the_glob_that_a_build_takes(client, tmp_path, capsys):
    (tmp_path / "a.tar").touch()
    check = ["cluster", "check", client.scheduler.address, "--out-dir", str(tmp_path), "--inputs"]
    assert cli.run([*check, str(tmp_path / "*.tar")]) == 0
    assert f"ok: they see {tmp_path}/a.tar\n" in capsys.readouterr().out
    assert cli.run([*check, str(tmp_path / "*.zip")]) == 2


def test_other_versions_are_named_with_the_drivers(client):
    needs = Requirements.of_driver()
    older = replace(needs, versions=needs.versions | {"numpy": "1.0", "tensormill": "0.0"})
    with pytest.raises(ClusterError, match=r"worker tcp://.* has tensormill .* \(the driver has 0.0\), numpy .* 1.0\)"):
        inspect_workers(client, list(client.nthreads()), older)


def test_a_worker_that_cannot_import_the_check_is_told_to_install_tensormill(client):
    class Absent:
        def __reduce__(self):
            return importlib.import_module, ("tensormill_elsewhere",)

    with pytest.raises(ClusterError, match=r"cannot run tensormill \(ModuleNotFoundError.*Install"):
        inspect_workers(client, list(client.nthreads()), Absent())


def test_an_output_folder_that_is_not_there_is_unfit_but_an_input_that_nobody_has_is_not(tmp_path):
    (problem,) = unmet_requirements(Requirements.of_driver([tmp_path / "gone.csv"], tmp_path / "unmounted"))
    assert problem.startswith(f"cannot write the output, in {tmp_path / 'unmounted'}: No such file")


def test_only_settings_that_weaken_a_promise_are_warned_of():
    sound = {"nthreads": 1, "nanny": "tcp://127.0.0.1:1", "memory_limit": 10**9}
    assert setting_warnings([sound]) == []
    assert "no nanny" in setting_warnings([sound, sound | {"nanny": None}])[0]
    assert "no memory limit" in setting_warnings([sound | {"memory_limit": 0}])[0]
