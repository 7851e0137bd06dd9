import contextlib
import sys

import numpy as np
import psutil
import pytest

from tensormill import Refused, Unfinished, open_dataset
from tensormill.simulate import command, generator, program
from tensormill.simulate.engines.contract import EngineError, StartOptions

SERVER = """
import os, sys, time
print("Solver 1.0\\nready", flush=True)
for line in sys.stdin:
    serial, number, x, y = line.split()
    if number == "2":
        print("diverged", file=sys.stderr, flush=True)
        os.abort()
    if number == "4":
        time.sleep(1000)
    if number == "6":
        print(7.5, 8.5)
    if number == "8" and not os.path.exists("died once"):
        open("died once", "w")
        os._exit(1)
    print(serial, float(x) + float(y), os.getpid(), flush=True)
"""

SCRIPT = """
case $1 in
    1) echo "no mesh" >&2; exit 4;;
    2) sleep 1000 & wait;;
    3) echo 1,5 2;;
    *) read y; echo $2 $y;;
esac
"""


@pytest.fixture
def served(tmp_path):
    (tmp_path / "server.py").write_text(SERVER.replace("died once", str(tmp_path / "died once")))
    engine = program(sys.executable, "-S", tmp_path / "server.py")

    def declared(offset):
        return generator("out", "in", engine=engine)(lambda s: s.engine.call(s.index + offset, s))

    return declared


def test_a_program_is_started_again_after_a_crash_a_hang_or_a_stray_line(simulate, served, failed, tmp_path):
    simulate(served(0), num_samples=12, item_timeout=3)
    assert list(failed()) == [2, 4, 6]
    assert "was killed: Abort" in failed()[2]["reason"] and "diverged" in failed()[2]["traceback"]
    assert "timed out" in failed()[4]["reason"] and "serial number" in failed()[6]["reason"]
    found = open_dataset(tmp_path / "out")[:]
    np.testing.assert_array_equal(found["sum"], found["x"] + found["y"])
    assert not any(psutil.pid_exists(int(pid)) for pid in found["product"])


@pytest.mark.parametrize(
    ("answer", "is_good"),
    [("$serial", True), ("$serial.000", True), ("${serial}0e-1", True), ("$serial.5", False), ("1", False)],
)
def test_an_answer_counts_only_if_it_starts_with_the_serials_value(answer, is_good):
    script = f"echo ready; while read serial x; do echo {answer} $x; done"
    runner = program("sh", "-c", script).runner(StartOptions(60, 0, ""))
    runner.start()
    with contextlib.closing(runner):
        if is_good:
            assert runner.call(2.5).tolist() == [2.5]
        else:
            with pytest.raises(EngineError, match="serial number"):
                runner.call(2.5)


def test_max_engines_starts_no_more_and_each_only_once(simulate, served, tmp_path):
    assert simulate(served(100), num_samples=300, max_engines=1).rows == 300
    assert len(set(open_dataset(tmp_path / "out")[:]["product"])) == 1


@pytest.mark.parametrize(
    ("script", "cause"),
    [("echo no licence >&2; exit 3", r"(?s)exited with code 3.*no licence"), ("sleep 1000", "not ready within 2 s")],
)
def test_a_program_that_cannot_start_stops_the_build_with_the_cause(simulate, failed, script, cause):
    model = generator("out", "in", engine=program("sh", "-c", script))(lambda sample: [1, 2])
    with pytest.raises(Unfinished, match=cause):
        simulate(model, num_samples=1, outage_retries=0, engine_start_timeout=2 if "sleep" in script else 600)
    assert not failed()


def test_a_command_runs_for_each_sample_beside_its_generators_file(simulate, failed, tmp_path):
    (tmp_path / "solve.sh").write_text(SCRIPT)
    (tmp_path / "model.py").write_text(
        "from tensormill.simulate import command, generator\n"
        '@generator("out", "in", engine=command("sh", "solve.sh"))\n'
        "def out(sample):\n"
        '    return sample.engine.call(sample.index, sample["x"], stdin=repr(sample["y"]))\n'
    )
    simulate(tmp_path / "model.py", num_samples=6, item_timeout=3)
    assert list(failed()) == [1, 2, 3]
    assert "exited with code 4" in failed()[1]["reason"] and "no mesh" in failed()[1]["traceback"]
    assert "timed out" in failed()[2]["reason"] and "not only numbers" in failed()[3]["reason"]
    assert str(tmp_path) not in [process.info["cwd"] for process in psutil.process_iter(["cwd"])]
    found = open_dataset(tmp_path / "out")[:]
    np.testing.assert_array_equal([found["sum"], found["product"]], [found["x"], found["y"]])
    (tmp_path / "solve.sh").write_text("echo 1 2")
    with pytest.raises(Refused, match="a file of generator out changed"):
        simulate(tmp_path / "model.py", num_samples=6)


def test_text_reaches_a_command_as_one_word_that_no_shell_reads(simulate):
    @generator("out", "in", engine=command("printf", "%s"))
    def out(sample):
        assert sample.engine.run("$(echo a b); *") == "$(echo a b); *"
        return [1, 2]

    assert simulate(out, num_samples=1).rows == 1
