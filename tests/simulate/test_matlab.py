"""MATLAB needs a licence, so these run against a stand-in for its Engine API."""

import os
import re
import subprocess
import sys
from concurrent.futures import Future
from types import SimpleNamespace

import numpy as np
import pytest

from tensormill import Batch, Outage
from tensormill.simulate import generator, matlab
from tensormill.simulate.pipeline import Simulate

ERRORS = ("EngineError", "MatlabExecutionError", "RejectedExecutionError", "TimeoutError")


class Session:
    """A sleeping process takes the place of MATLAB's own."""

    def __init__(self, api, options):
        self.api, self.options, self.seeds, self.has_quit = api, options, [], False
        self.process = subprocess.Popen(["sleep", "1000"])

    def feature(self, name):
        return {"getpid": float(self.process.pid)}[name]

    def addpath(self, *folders, nargout):
        self.folders = folders

    def cd(self, folder, nargout):
        self.priority = os.getpriority(os.PRIO_PROCESS, self.process.pid)

    def quit(self):
        self.has_quit = True
        self.process.terminate()

    def feval(self, name, *arguments, nargout, background, stdout, stderr):
        future = Future()
        if name == "rng":
            future.set_result(self.seeds.append(*arguments))
            return future
        fields, [vector], number = arguments
        if not all(re.fullmatch(r"[A-Za-z]\w{0,62}", field, re.ASCII) for field in fields):
            raise ValueError("invalid field for MATLAB struct")
        self.fields = list(fields)
        if "-no-toolbox" in self.options:
            report = "  File fit.m, line 3, in fit\nLicense checkout failed.\nLicense Manager Error -4\n"
            future.set_exception(self.api.MatlabExecutionError(report))
            return future
        errors = {
            1: self.api.MatlabExecutionError("\n  File model.m, line 3, in model\nno convergence\n"),
            2: self.api.TimeoutError(),
            3: self.api.RejectedExecutionError("MATLAB has terminated"),
        }
        if number in errors:
            future.set_exception(errors[number])
        else:
            future.set_result([[fields["x"]], [vector[1]]])
        return future


@pytest.fixture
def api(monkeypatch):
    api = SimpleNamespace(sessions=[], **{name: type(name, (Exception,), {}) for name in ERRORS})

    def start_matlab(options, background):
        if "-unlicensed" in options:
            raise api.EngineError("License checkout failed")
        api.sessions.append(Session(api, options))
        return SimpleNamespace(result=lambda timeout: api.sessions[-1])

    api.start_matlab = start_matlab
    monkeypatch.setitem(sys.modules, "matlab", SimpleNamespace(double=list))
    monkeypatch.setitem(sys.modules, "matlab.engine", api)
    return api


@pytest.fixture
def process(tmp_path):
    def run(names=(), **settings):
        more = "".join(f"{name};1;2;in\n" for name in names)
        (tmp_path / "p.csv").write_text("name;min;max;domain\nx;1;2;in\ny;3;4;in\na;0;0;out\nb;0;0;out\n" + more)
        model = generator("out", "in", engine=matlab(tmp_path))(lambda s: s.engine.call("model", s, s.array(), s.index))
        pipeline = Simulate(parameters=tmp_path / "p.csv", generators=model, num_samples=6, **settings)
        pipeline.check()
        pipeline.setup()
        try:
            return pipeline.process_batch(
                Batch(list(pipeline.items()), frozenset(stage.name for stage in pipeline.stages()), timeout_s=60)
            )
        finally:
            pipeline.teardown()

    return run


def test_an_error_an_overrun_and_a_death_each_cost_one_sample_and_leave_no_process(api, process, tmp_path):
    result = process(matlab_options="-nojvm", engine_priority=7)
    assert {place: type(error).__name__ for place, error in result.rejected.items()} == {
        1: "EngineError",
        2: "EngineTimeout",
        3: "EngineDied",
    }
    assert str(result.rejected[1]) == "no convergence" and "model.m, line 3" in result.rejected[1].stack
    np.testing.assert_array_equal([result.values["a"], result.values["b"]], [result.values["x"], result.values["y"]])
    assert [session.process.wait(60) for session in api.sessions] == [-9, -9, -9, -15]
    last = api.sessions[-1]
    assert (last.options, last.folders, last.has_quit) == ("-nojvm", (str(tmp_path),), True)
    assert last.priority >= 7 and len(set(last.seeds)) == 2


def test_a_matlab_that_cannot_start_is_an_outage(api, process):
    with pytest.raises(Outage, match="License checkout failed"):
        process(matlab_options="-unlicensed")


def test_a_missing_engine_api_names_its_package(process, monkeypatch):
    monkeypatch.setitem(sys.modules, "matlab.engine", None)
    with pytest.raises(Outage, match="pip install matlabengine"):
        process()


def test_a_toolbox_without_a_licence_is_an_outage(api, process):
    with pytest.raises(Outage, match=r"refused a licence in model: License checkout failed\. License Manager Error -4"):
        process(matlab_options="-no-toolbox")


def test_names_that_no_struct_can_hold_are_changed_aloud_unless_they_clash(api, process, caplog):
    caplog.set_level("WARNING")
    assert sorted(process(names=["2θ", "flow rate"]).rejected) == [1, 2, 3]
    assert api.sessions[-1].fields == ["x", "y", "x2_", "flow_rate"]
    assert 'MATLAB gets "flow rate" as the field flow_rate.' in caplog.messages
    with pytest.raises(Outage, match='"a b" and "a-b" would both be the field a_b'):
        process(names=["a b", "a-b"])
