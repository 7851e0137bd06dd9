"""Every kind of captured value counts by its content, and one that cannot be compared is named in a warning."""

import argparse
import array
import collections
import configparser
import dataclasses
import enum
import functools
import json
import logging
import operator
import os
import random
import re
import subprocess
import sys
import threading
import time
import types
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from tensormill import code_digest


@dataclasses.dataclass(slots=True)
class Slots:
    k: int


class Vocabulary:
    """Its pickle lists a set, in an order that differs between processes."""

    def __init__(self, k):
        self.words = {f"word {n}" for n in range(20 * k)}

    def __getstate__(self):
        return list(self.words)


class Stamped:
    def __getstate__(self):
        return {"at": time.perf_counter_ns()}


class Placed:
    def __getstate__(self):
        return {"at": id(self)}


Pair = collections.namedtuple("Pair", "k other")


def configured(k):
    parser = configparser.ConfigParser()
    parser["a"] = {"k": str(k)}
    return parser


KINDS = {
    "Namespace": lambda k: argparse.Namespace(k=k),
    "SimpleNamespace": lambda k: types.SimpleNamespace(k=k),
    "slots": Slots,
    "named tuple": lambda k: Pair(k, 0),
    "configparser": configured,
    "bound builtin": lambda k: {"k": k}.get,
    "Arrow table": lambda k: pa.table({"k": [k], "text": ["a"]}),
    "object array": lambda k: np.array([k, {"x", "y", "z"}], object),
    "masked array": lambda k: np.ma.array([1, 2, 3], mask=np.arange(1, 4) == k),
    "image": lambda k: Image.new("L", (1, 1), k),
    "array": lambda k: array.array("i", [k]),
    "bytearray": bytearray,
    "deque": lambda k: collections.deque([k]),
    "defaultdict": lambda k: collections.defaultdict(lambda: k),
    "itemgetter": operator.itemgetter,
    "pattern": lambda k: re.compile("a" * k),
    "seeded generator": np.random.default_rng,
    "seeded RandomState": np.random.RandomState,
    "polynomial": lambda k: np.poly1d([k, 1]),
    "vectorize": lambda k: np.vectorize(lambda x: x * k),
    "cached function": lambda k: functools.cache(lambda x: x * k),
    "enum": lambda k: enum.Enum("Colour", {"RED": k}, module=__name__).RED,
    "set of text": lambda k: {f"word {n}" for n in range(20 * k)},
    "own pickle": Vocabulary,
    "beside a lock": lambda k: types.SimpleNamespace(k=k, lock=threading.Lock(), log=logging.getLogger("a")),
}
INCOMPARABLE = {
    "generator": lambda: (n for n in range(3)),
    "unseeded generator": np.random.default_rng,
    "unseeded RandomState": np.random.RandomState,
    "Random": random.Random,
    "clock in its pickle": Stamped,
    "address in its pickle": Placed,
}


def holding(held):
    return code_digest(lambda path: held)


def all_digests():
    return {name: holding(make(2)) for name, make in KINDS.items()} | {n: holding(m()) for n, m in INCOMPARABLE.items()}


@pytest.mark.parametrize("kind", KINDS)
def test_a_captured_value_counts_by_its_content(kind, caplog):
    make = KINDS[kind]
    assert holding(make(2)) == holding(make(2)) != holding(make(3))
    assert not caplog.records


@pytest.mark.parametrize("kind", INCOMPARABLE)
def test_a_value_that_cannot_be_compared_is_named_and_changes_nothing(kind, caplog):
    first, second = INCOMPARABLE[kind](), INCOMPARABLE[kind]()
    assert holding(first) == holding(second)
    assert caplog.messages[0].startswith(f"held ({type(first).__name__}) cannot be compared")


def test_a_fresh_process_computes_the_same_digests():
    program = f"import json, {__name__} as m; print(json.dumps(m.all_digests()))"
    environment = os.environ | {
        "PYTHONHASHSEED": "7",
        "PYTHONPATH": f"{Path(__file__).parents[1]}:{Path(__file__).parent}",
    }
    ran = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, check=True)
    assert json.loads(ran.stdout) == all_digests()


def test_the_state_of_a_librarys_own_generator_does_not_count(caplog):
    before = holding([random.choice, np.random.rand, os.environ])
    random.random(), np.random.rand()
    assert holding([random.choice, np.random.rand, os.environ]) == before
    assert not caplog.records
