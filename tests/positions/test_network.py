import gzip

import numpy as np
import pytest

from made.positions import fens, run_network, write_network
from needs import shared
from tensormill import Outage, Refused
from tensormill.positions import input_planes
from tensormill.positions.fen import valid_boards
from tensormill.positions.network.choice import Choice, choose_network, input_format_of
from tensormill.positions.network.runner import Network
from tensormill.positions.pipeline import Positions
from tensormill.positions.planes import encode

FENS = fens(37)
MAGIC = b"\x0d\xc0\x01\x00\x00"


def outputs(path, *probes, positions=FENS):
    network = Network(Choice(path, probes, 1), "cpu")
    network.start()
    return network.run(encode(valid_boards(positions)))


@pytest.mark.parametrize(
    "variant",
    [{}, {"batch": 1}, {"batch": 4}, {"batch": 64}, {"dtype": np.float16}, {"save_as_external_data": True}],
    ids=str,
)
def test_each_kind_of_network_gives_float32_rows(tmp_path, variant):
    found = outputs(write_network(tmp_path / "net.onnx", **variant), "/body/relu", "/body/squares_first")
    plain, planes = write_network(tmp_path / "plain.onnx"), input_planes(FENS)
    body = run_network(plain, planes, "/body/grid")
    expected = {head: run_network(plain, planes, f"/output/{head}") for head in ("policy", "wdl")}
    expected |= {"probe_body_relu": body, "probe_body_squares_first": body}
    assert list(found) == list(expected)
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, atol=1e-2 if "dtype" in variant else 1e-5, strict=True)


@pytest.mark.parametrize(
    ("heads", "names", "keys"),
    [
        (["policy", "value"], {}, ["policy", "value_head"]),
        (["policy", "wdl", "mlh"], {}, ["policy", "wdl", "moves_left"]),
        (["policy", "value", "mlh"], {"value": "eval", "mlh": "MovesLeft"}, ["policy", "value_head", "moves_left"]),
        (["policy", "wdl", "mlh"], {"policy": "a", "wdl": "/value", "mlh": "c"}, ["policy", "wdl", "moves_left"]),
    ],
)
def test_heads_are_found_under_any_name(tmp_path, heads, names, keys):
    path = write_network(tmp_path / "net.onnx", heads[::-1], names=names)
    found = outputs(path)
    assert list(found) == keys
    for head, key in zip(heads, keys, strict=True):
        expected = run_network(path, input_planes(FENS), names.get(head, f"/output/{head}"))
        np.testing.assert_allclose(found[key], expected, atol=1e-5, strict=True)


def test_inputs_outputs_and_tensors_with_like_names_can_be_probes(tmp_path):
    found = outputs(write_network(tmp_path / "net.onnx"), "/input/planes", "/output/wdl", "/body/flat", "/body_flat")
    assert np.array_equal(found["probe_input_planes"], input_planes(FENS))
    assert np.array_equal(found["probe_output_wdl"], found["wdl"])
    assert (found["probe_body_flat"].shape, found["probe_body_flat_2"].shape) == ((37, 256), (37, 8))


@pytest.mark.parametrize(
    ("name", "logits", "wdl"), [("maia-1500.onnx", 5e-3, 2e-4), ("maia-1500-f16.onnx", 5e-2, 5e-3)]
)
def test_maia_matches_its_goldens(name, logits, wdl):
    golden, probe = (np.load(shared("positions", f"golden_{what}.npz")) for what in ("lc0", "probe_ort"))
    found = outputs(shared("positions", name), "/block5/conv2/relu", positions=golden["fen"].tolist())
    top = np.take_along_axis(found["policy"], golden["policy_top_index"].astype(int), axis=1)
    np.testing.assert_allclose(found["wdl"], golden["wdl"], atol=wdl)
    np.testing.assert_allclose(found["policy"][:128], golden["policy_full"], atol=logits)
    np.testing.assert_allclose(top, golden["policy_top_logit"], atol=logits)
    np.testing.assert_allclose(found["probe_block5_conv2_relu"][:4], probe["first"], atol=logits)
    np.testing.assert_allclose(found["probe_block5_conv2_relu"].mean(axis=(2, 3)), probe["channel_mean"], atol=logits)


def test_list_probes_shows_each_tensor_with_its_shape_for_one_position(tmp_path):
    answer = Positions.answer({"onnx": write_network(tmp_path / "net.onnx"), "list_probes": True, "workers": 2})
    listed = dict(line.split(None, 1) for line in answer.splitlines())
    assert (listed["/body/relu"], listed["/output/wdl"], listed["/input/planes"]) == ("[64, 4]", "[3]", "[112, 8, 8]")
    assert "/constant" not in listed
    assert Positions.answer({"onnx": tmp_path / "net.onnx"}) is None


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"probes": ["/body/rule"]}, 'did you mean "/body/relu"'),
        ({"probes": ["/constant"]}, "no values for each position"),
        ({"onnx": "nett.onnx"}, 'no such file; did you mean "net.onnx"'),
        ({"onnx": "cut.onnx"}, "not a whole ONNX file"),
        ({"onnx": "five.pb.gz"}, "leela2onnx"),
        ({"onnx": None}, "--onnx is required"),
        ({"weights": "net.onnx"}, "not an lc0 network"),
        ({"weights": "five.pb.gz", "input_format": 1}, "has input format 5"),
        ({"probe_config": "typo.yaml"}, 'did you mean "tensors_to_expose"'),
        ({"ort_provider": "cudda"}, 'did you mean "cuda"'),
        ({}, "one of --db"),
    ],
)
def test_mistakes_are_refused_before_any_work(tmp_path, monkeypatch, given, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cut.onnx").write_bytes(write_network(tmp_path / "net.onnx").read_bytes()[:5000])
    (tmp_path / "five.pb.gz").write_bytes(gzip.compress(MAGIC + b"\x22\x04\x12\x02\x08\x05"))
    (tmp_path / "typo.yaml").write_text("tensor_to_expose: [a]")
    with pytest.raises(Refused, match=message):
        Positions(**{"onnx": "net.onnx"} | given).check()


def test_a_probe_file_names_paths_from_its_own_folder_and_flags_add_to_it(tmp_path):
    (tmp_path / "nets").mkdir()
    net = write_network(tmp_path / "nets" / "net.onnx")
    (tmp_path / "w.pb").write_bytes(MAGIC + b"\x22\x05\x12\x03\x08\x84\x01")
    text = "\ufeffonnx_path: nets\\net.onnx\r\nweights_path: w.pb\r\ntensors_to_expose:\r\n  - a\r\n  - b\r\n"
    (tmp_path / "probes.yaml").write_bytes(text.encode())
    settings = Positions(probe_config=tmp_path / "probes.yaml", probes=["b", "c"]).settings
    assert choose_network(settings) == Choice(net, ("a", "b", "c"), 132)


def test_maias_weights_name_format_one():
    assert input_format_of(shared("positions", "maia-1500.pb.gz")) == 1


def test_a_worker_does_not_run_weights_that_changed_after_the_check(tmp_path):
    saving = {"save_as_external_data": True, "location": "net.data"}
    network = Network(Choice(write_network(tmp_path / "net.onnx", **saving), (), 1), "cpu")
    (tmp_path / "net.data").unlink()
    write_network(tmp_path / "net.onnx", seed=1, **saving)
    with pytest.raises(Outage, match="is not the file that it was"):
        network.start()
