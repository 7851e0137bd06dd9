"""Install tensormill in three ways outside the checkout, and build with each: python tests/episodes/installs.py

A wheel and a git URL must use the compiled kernel. An install with no C compiler must succeed, say so once in a
build, and give the same rows. It needs a package index for the build's requirements, so CI runs it and pytest does not.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tensormill.episodes.synthetic import make_demo_store

ROOT = Path(__file__).resolve().parents[2]
WHERE = "from tensormill.episodes.streams import json_columns as c; print(c.__file__); print(c.Scanner is not None)"


def run(*command, cwd=None, **variables):
    ran = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
    assert ran.returncode == 0, f"{command} ended with {ran.returncode}:\n{ran.stderr}"
    return ran


def main(folder):
    pip = (sys.executable, "-m", "pip", "--no-cache-dir")
    run(*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (wheel,) = folder.glob("*.whl")
    assert not wheel.name.endswith("any.whl"), wheel
    store, channels = make_demo_store(folder, 3)
    digests = set()
    for name, source, variables in [
        ("wheel", wheel, {}),
        ("git", f"git+{ROOT.as_uri()}", {}),
        ("no-compiler", ROOT, {"CC": "no-such-compiler"}),
    ]:
        target, has_compiler = folder / name, not variables
        run(*pip, "install", "--no-deps", "--target", target, source, **variables)
        outside = {"cwd": folder, "PYTHONPATH": str(target)}
        path, compiled = run(sys.executable, "-c", WHERE, **outside).stdout.splitlines()
        assert Path(path).is_relative_to(target) and compiled == str(has_compiler), (name, path, compiled)
        flags = ("--store", store, "--channels", channels, "--out-dir", f"out-{name}", "--workers", "1", "--json")
        built = run(sys.executable, "-m", "tensormill", "build", "episodes", *flags, **outside)
        assert built.stderr.count("slower path") == (0 if has_compiler else 1), (name, built.stderr)
        digests.add(digest := json.loads(built.stdout)["digest"])
        print(f"{name}: {'compiled kernel' if has_compiler else 'slower path'}, digest {digest}")
    assert len(digests) == 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
