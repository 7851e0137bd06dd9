"""Feed mutated input to our parsers: python tests/fuzz/run.py SECONDS [NAME ...]

Each other file here has `once(rng)`, which tries one input and raises if the parser crashes.
"""

import faulthandler
import importlib
import itertools
import logging
import random
import sys
import time
from pathlib import Path

NAMES = sorted(
    path.stem for path in Path(__file__).parent.glob("*.py") if not path.stem.startswith(("run", "test_", "_"))
)
_HANG_S = 60


def fuzz(name, seeds):
    once = importlib.import_module(f"fuzz.{name}").once
    for seed in seeds:
        try:
            once(random.Random(seed))
        except Exception as error:
            error.add_note(f"{name}, seed {seed}")
            raise
        yield seed


def main(seconds, *names):
    sys.path[0] = str(Path(__file__).parents[1])
    logging.disable()
    for name in names or NAMES:
        until = time.process_time() + float(seconds)
        for seed in fuzz(name, itertools.count()):
            faulthandler.dump_traceback_later(_HANG_S, exit=True)
            if time.process_time() > until:
                print(f"{name}: {seed + 1:,} inputs in {seconds} s of CPU, with no crash or hang", flush=True)
                break


if __name__ == "__main__":
    main(*sys.argv[1:])
