"""No GPU is needed: onnxruntime is made to claim one, and computes on the CPU."""

import onnxruntime
import pytest

from made.gpu import CUDA, claim_gpu, list_gpus
from made.positions import FENS, write_network
from tensormill import Outage, Refused
from tensormill.inference.providers import CPU, choose_provider
from tensormill.positions.fen import valid_boards
from tensormill.positions.network.choice import Choice
from tensormill.positions.network.runner import Network
from tensormill.positions.planes import encode


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    return claim_gpu(monkeypatch, tmp_path)


@pytest.fixture
def worker(tmp_path):
    started, path = [], write_network(tmp_path / "net.onnx")

    def start(provider):
        network = Network(Choice(path, (), 1), provider)
        network.start()
        started.append(network)
        return network

    yield start
    for network in started:
        network.stop()


def test_a_provider_that_is_not_there_is_refused(monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["AzureExecutionProvider", CPU])
    assert choose_provider("auto") == CPU
    with pytest.raises(Refused, match="cuda: not available; this onnxruntime has azure, cpu"):
        choose_provider("cuda")


def test_auto_takes_a_gpu_where_there_is_one(gpu):
    assert [choose_provider(name) for name in ("auto", "CUDA", CUDA, "cpu")] == [CUDA, CUDA, CUDA, CPU]


def test_a_provider_that_does_not_start_is_an_outage_unless_it_was_left_to_auto(gpu, worker):
    gpu.starts = False
    with pytest.raises(Outage, match="cuda did not start"):
        worker("cuda")
    assert len(worker("auto").run(encode(valid_boards(FENS)))["wdl"]) == len(FENS)


def test_a_failing_device_is_no_positions_fault(gpu, worker):
    network, gpu.fails = worker("cuda"), True
    with pytest.raises(Outage, match="out of device memory"):
        network.run(encode(valid_boards(FENS)))


def test_workers_spread_over_the_gpus_and_a_new_one_takes_the_seat_that_was_left(gpu, worker, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5,7")
    networks = [worker("cuda") for _ in range(4)]
    networks[1].stop()
    worker("cuda")
    assert gpu.devices == [0, 1, 2, 0, 1]


def test_gpus_are_counted_by_nvidia_smi_where_no_variable_lists_them(gpu, worker, monkeypatch, tmp_path):
    list_gpus(monkeypatch, tmp_path, 2)
    for _ in range(3):
        worker("auto")
    assert gpu.devices == [0, 1, 0]
