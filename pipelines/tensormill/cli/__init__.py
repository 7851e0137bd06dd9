"""The command line. Each command is a module with `run(arguments)`, imported only when it is the one asked for."""

import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import tensormill
from tensormill.errors import Refused, Unfinished, nearest
from tensormill.text import harmless

COMMANDS = {
    "demo": "make a small store of recordings and build it",
    "build": "build a dataset, or bring it up to date",
    "export": "write npz, HDF5, Parquet or Zarr from a finished dataset",
    "status": "say where a dataset stands, also while it builds",
    "failures": "list the failed or the skipped items, with their reasons",
    "verify": "check a dataset and its exports against their checksums",
    "versions": "list the kept versions of a dataset",
    "diff": "say which items differ between two versions, and why",
    "tag": "name a version, which keeps it for good",
    "restore": "make an old version the current one again, with its exports",
    "clean": "drop older versions that have no tag, and merge small parts",
    "report": "write report.html, which shows what is in a dataset",
    "init": "draft a spec from a folder of recordings",
    "cluster": "write or check a profile for a job queue",
}

FINISHED, UNFINISHED, REFUSED, SOME_FAILED, INTERRUPTED = 0, 1, 2, 3, 130


def main() -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # as stderr does, for a locale that lacks a user's letters
    gc.set_threshold(20_000)  # importing Dask and listing items make many objects and little garbage
    code = run(sys.argv[1:])
    if code == INTERRUPTED:  # Python drops its handlers as it exits, so a late SIGTERM would change the exit code.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    gc.freeze()  # Collecting garbage at exit would only cost time.
    sys.exit(code)


def run(arguments: Sequence[str]) -> int:
    try:
        return _dispatch(arguments)
    except Refused as error:
        return _stop(f"tensormill: {error}", REFUSED)
    except Unfinished as error:
        return _stop(f"tensormill: {error}", UNFINISHED)
    except KeyboardInterrupt:
        return _stop("tensormill: interrupted. The same command resumes.", INTERRUPTED)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return UNFINISHED
    except OSError as error:
        return _stop(f"tensormill: {error}", UNFINISHED)


def _dispatch(arguments: Sequence[str]) -> int:
    command = arguments[0] if arguments else "--help"
    if command in ("-h", "--help"):
        listed = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
        print(f"usage: tensormill COMMAND [--help] ...\n\n{tensormill.__doc__}\n\ncommands:\n{listed}")
        return FINISHED if arguments else REFUSED
    if command == "--version":
        print(f"tensormill {tensormill.__version__}")
        return FINISHED
    if command not in COMMANDS:
        raise Refused(f'"{command}" is not a command; {nearest(command, COMMANDS)}')
    return int(importlib.import_module(f"{__name__}.{command}").run(arguments[1:]))


def _interrupt(number: int, frame: object) -> None:
    """The first signal stops in good order. Ctrl-C then ends the process at once, which is just as safe.

    Another SIGTERM does not: Slurm sends one to each process of a job, and `timeout` passes its own on.
    """
    signal.signal(signal.SIGINT, lambda number, frame: os._exit(INTERRUPTED))
    signal.signal(signal.SIGTERM, lambda number, frame: None)  # Child processes would inherit SIG_IGN.
    raise KeyboardInterrupt


def _stop(message: str, code: int) -> int:
    print(harmless(message), file=sys.stderr)
    return code
