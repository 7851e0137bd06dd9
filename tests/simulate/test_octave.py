import os
import shutil
import time

import numpy as np
import psutil
import pytest
from scipy.special import ellipk

from commands import started, wait_until
from needs import ROOT, program
from tensormill import Refused, Unfinished, open_dataset
from tensormill.simulate import EngineError, generator, octave
from tensormill.simulate.engines.contract import StartOptions

EXAMPLE = ROOT / "examples" / "pendulum"


def running_in(folder):
    """The Octaves whose model lies in a folder, and what they have started."""
    return [one for one in psutil.process_iter(["cwd"]) if one.info["cwd"] == str(folder)]


@pytest.fixture
def model(tmp_path):
    program("octave-cli")
    return shutil.copytree(EXAMPLE, tmp_path / "it's a model")


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    program("octave-cli")
    folder = tmp_path_factory.mktemp("octave")
    (folder / "rude.m").write_text('function y = rude(x)\n y = x; disp(1:9999); fclose("all"); clear -f;\nend\n')
    runner = octave(folder).runner(StartOptions(120, 3, ""))
    yield runner
    runner.close()


def test_the_example_fails_exactly_its_error_its_endless_loop_and_its_exit(build, failed, model, tmp_path):
    files = {"parameters": model / "parameters.csv", "generators": model / "generators.py"}
    assert build("simulate", **files, num_samples=12, item_timeout=4).rows == 9
    assert {number: item["reason"] for number, item in failed().items()} == {
        3: "EngineError: the bearing is stuck",
        5: "EngineTimeout: Octave timed out (--item-timeout) and was killed",
        7: "EngineDied: Octave exited with code 9",
    }
    assert f"in swing at line 4 of {model}/swing.m" in failed()[3]["traceback"]
    assert all(list(item["note"]["inputs"]) == ["arm", "amplitude"] for item in failed().values())
    found = open_dataset(tmp_path / "out")[:]
    period = 4 * np.sqrt(found["arm"] / 9.80665) * ellipk(np.sin(np.radians(found["amplitude"] / 2)) ** 2)
    np.testing.assert_allclose(found["period"], period, rtol=1e-12)
    assert not running_in(model)


def test_no_octave_outlives_a_build_that_is_killed(model, tmp_path):
    source = (model / "swing.m").read_text().replace("while true", 'system("touch looping; sleep 1000");\nwhile true')
    (model / "swing.m").write_text(source)
    files = ["--parameters", model / "parameters.csv", "--generators", model / "generators.py"]
    with started("build", "simulate", *files, "--num-samples", 6, "--workers", 1, "--out-dir", tmp_path / "o") as run:
        wait_until((model / "looping").exists)
        assert running_in(model)
        run.kill()
        wait_until(lambda: not running_in(model))


def test_an_edit_to_a_function_that_the_model_calls_counts_and_one_to_another_does_not(simulate, model):
    (model / "outer.m").write_text("function y = outer(x)\n y = inner(x);\nend\n")
    (model / "inner.m").write_text("function y = inner(x)\n y = x;\nend\n")
    call = generator("out", "in", engine=octave(model / "outer.m"))(lambda s: s.engine.call("outer", s.array()))
    simulate(call, num_samples=1)
    (model / "swing.m").write_text("% unrelated")
    assert simulate(call, num_samples=1).items.reused == 1
    (model / "inner.m").write_text("function y = inner(x)\n y = -x;\nend\n")
    with pytest.raises(Refused, match="a file of generator out changed"):
        simulate(call, num_samples=1)


def test_an_octave_that_is_not_installed_stops_the_build_and_fails_no_sample(simulate, failed, tmp_path):
    missing = octave(tmp_path, program="no-such-octave")
    with pytest.raises(Unfinished, match="Octave cannot start: no-such-octave: No such file"):
        simulate(generator("out", "in", engine=missing)(lambda sample: [1, 2]), num_samples=5)
    assert not failed()


def test_a_missing_model_is_refused(simulate, tmp_path):
    with pytest.raises(Refused, match=r"needs .*gone\.m"):
        simulate(generator("out", "in", engine=octave(tmp_path / "gone.m"))(lambda sample: 0), num_samples=5)


def test_values_cross_the_pipe_whole_and_in_order(engine):
    cube = np.random.default_rng(0).normal(size=(40, 30, 20))
    np.testing.assert_array_equal(engine.call("permute", cube, [3, 1, 2]), cube.transpose(2, 0, 1))
    assert engine.call("max", [1, 7, 3], nargout=2) == (7, 2)
    assert engine.call("getfield", {"a": 1, "b": 0.1}, "b") == 0.1
    assert engine.call("getfield", {"b": 1, "a": 0.1}, "b") == 1
    assert engine.call("str2double", "2.5") == 2.5


def test_a_model_that_prints_closes_files_and_clears_functions_does_no_harm(engine):
    pid = engine.call("getpid")
    assert [engine.call("rude", number) for number in (4, 5)] == [4, 5]
    assert engine.call("getpid") == pid
    assert os.getpriority(os.PRIO_PROCESS, int(pid)) >= 3


def test_a_complex_result_is_an_error_and_not_its_real_part(engine):
    with pytest.raises(EngineError, match="sqrt returned a complex double"):
        engine.call("sqrt", -1)


def test_octaves_own_random_numbers_follow_the_samples_seed(engine):
    def drawn(seed):
        engine.begin(time.monotonic() + 600, seed)
        return [engine.call(name) for name in ("rand", "rand", "randn")]

    first = drawn(2**32 - 2)
    assert len({*first, *drawn(2**32 - 1)}) == 6
    engine.close()
    assert drawn(2**32 - 2) == first
