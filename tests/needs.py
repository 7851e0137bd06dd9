"""What some tests need from outside the checkout. Without it they skip, or fail when CI=true."""

import importlib
import importlib.util
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


def need(condition, reason):
    if not condition:
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)


def shared(*names):
    """A path in the folder of real data that lies beside the checkout."""
    path = ROOT.parent.joinpath("shared", *names)
    need(path.exists(), f"../shared/{'/'.join(names)} is missing")
    return path


def program(name):
    need(shutil.which(name), f"{name} is not installed")
    return shutil.which(name)


def module(name):
    need(importlib.util.find_spec(name), f"the Python package {name} is not installed")
    return importlib.import_module(name)
