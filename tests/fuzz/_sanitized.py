"""Fuzz the compiled kernel under gcc's sanitizers: python tests/fuzz/_sanitized.py SECONDS

The kernel is compiled again in a temporary folder, with AddressSanitizer and UndefinedBehaviorSanitizer. A finding
ends the run with their report.
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FLAGS = ["-g", "-O1", "-fno-wrapv", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def main(seconds):
    from hatch_build import compile_kernel

    def library(name):
        return subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()

    # Python's own allocator would hide small blocks from the sanitizer, which must also find C++'s `throw` at start.
    preloaded = f"{library('libasan.so')} {library('libstdc++.so')}"
    variables = {"LD_PRELOAD": preloaded, "PYTHONMALLOC": "malloc", "ASAN_OPTIONS": "detect_leaks=0"}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, seconds, compile_kernel(folder, FLAGS)]
        sys.exit(subprocess.run(command, env=os.environ | variables).returncode)


def fuzz_with(seconds, compiled):
    from fuzz import run
    from tensormill.episodes.streams import json_columns

    spec = importlib.util.spec_from_file_location(Path(compiled).name.partition(".")[0], compiled)
    kernel = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(kernel)
    json_columns.Scanner = kernel.Scanner
    run.main(seconds, "json_kernel")


if __name__ == "__main__":
    sys.path[:1] = [str(ROOT / "tests"), str(ROOT)]
    (main if len(sys.argv) == 2 else fuzz_with)(*sys.argv[1:])
