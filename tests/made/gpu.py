"""A stand-in for a GPU: onnxruntime is made to claim one, and computes on the CPU."""

import os
from types import SimpleNamespace

import onnxruntime

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def claim_gpu(monkeypatch, folder):
    """Returns the device's state, which a test may change. `on_run` sees each feed before the model does."""
    state = SimpleNamespace(starts=True, fails=False, devices=[], options={}, preloads=[], on_run=lambda feed: None)

    class StandIn(onnxruntime.InferenceSession):
        def __init__(self, model, options, providers):
            super().__init__(model, options, [CPU])
            ((self.asked, state.options),) = providers
            state.devices += [state.options.get("device_id")] * (self.asked == CUDA)

        def get_providers(self):
            return [self.asked if state.starts else CPU]

        def run(self, names, feed):
            if state.fails:
                raise RuntimeError("out of device memory")
            state.on_run(feed)
            return super().run(names, feed)

    monkeypatch.setattr(onnxruntime, "InferenceSession", StandIn)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["TensorrtExecutionProvider", CUDA, CPU])
    monkeypatch.setattr("tensormill.inference.providers._SHARED_FOLDER", str(folder))
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: state.preloads.append(len(state.devices)))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    return state


def list_gpus(monkeypatch, folder, count):
    """Put an nvidia-smi on the PATH that lists this many GPUs."""
    (folder / "nvidia-smi").write_text("#!/bin/sh\n" + "".join(f"echo 'GPU {n}: Made up'\n" for n in range(count)))
    (folder / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
