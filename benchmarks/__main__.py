"""python -m benchmarks [NAME ...] [--scale X] [--growth]"""

import argparse
import importlib
import tempfile
from pathlib import Path

NAMES = (
    "engine",
    "mapping",
    "infer",
    "versions",
    "episodes",
    "tables",
    "recordings",
    "positions",
    "corpus",
    "simulate",
    "media",
    "reading",
    "buckets",
    "cluster",
    "rivals",
)


def main():
    parser = argparse.ArgumentParser(description="Run benchmarks beside their baselines, on a quiet machine.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(NAMES)}")
    parser.add_argument("--scale", type=float, default=1.0, help="of the inputs; targets are for 1")
    parser.add_argument("--growth", action="store_true", help="build each pipeline at 10 times its size instead")
    arguments = parser.parse_args()
    for name in arguments.names or NAMES:
        benchmark = getattr(
            importlib.import_module(f"benchmarks.{name}"), "growth" if arguments.growth else "run", None
        )
        if benchmark is None:
            continue
        print(f"\n{name}", flush=True)
        with tempfile.TemporaryDirectory(prefix=f"tensormill-{name}-") as folder:
            for figure in benchmark(Path(folder), arguments.scale):
                verdict = {True: f" (meets {figure.target})", False: f" (MISSES {figure.target})", None: ""}[figure.met]
                print(
                    f"  {figure.what}: {figure.value}{verdict}" + (f"  [{figure.how}]" if figure.how else ""),
                    flush=True,
                )


if __name__ == "__main__":
    main()
