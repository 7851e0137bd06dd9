"""A user's program, written against release c86af0d. It runs in a folder that holds its inputs.

`work_folder.py` ran it once with that release, and archived the folder with a copy of this file in it. The tests run
that copy with today's code, since an edit to the code would rightly make its datasets stale.

    python program.py builds SCHEDULER [NAME...] | caches | save-pickles | load-pickles

Each command prints JSON with a result, or a traceback, for each of its cases.
"""

import dataclasses
import functools
import hashlib
import itertools
import json
import os
import pickle
import sys
import time
import traceback
from pathlib import Path

import numpy as np
from distributed import Client

import tensormill
from tensormill import Field, Item, ItemError, Skip, Stage, code_digest, corpus, episodes, media, positions, simulate
from tensormill.media import AudioDecoder, CachedLazyColumn, ImageDecoder, LazyColumn
from tensormill.simulate import generator

# A code hash covers the module and name of each tensormill class and function that the code uses, so use them all.
PUBLIC_NAMES = {
    tensormill: "Batch Columns Combiner Export Field Item ItemError ItemExport Outage Pipeline Ragged Refused Skip "
    "Stage Unfinished build check_pipeline code_digest open_dataset setting timed",
    corpus: "DataConfig MultiTierLoader ShardSet StreamLoader TierSpec anneal_cfg decode encode encode_many stable_cfg",
    episodes: "Rejected channel_names load_spec make_demo_store open_episode tensor_windows",
    media: "AudioDecoder CachedLazyColumn ImageDecoder LazyColumn get_default_lazy_cache_dir images_as_float "
    "is_cached_lazy_column is_lazy_column resolve_lazy_cache_dir",
    positions: "heuristic_values input_planes policy_index policy_moves",
    simulate: "EngineError Sample Samples Scaling Sweep command eye_aberrations generator matlab octave program "
    "read_parameters sweep",
}
PUBLIC = [getattr(module, name) for module, names in PUBLIC_NAMES.items() for name in names.split()]
THUMBNAIL, WAVEFORM, SPEC = ImageDecoder(8), AudioDecoder(), episodes.load_spec("in/channels.json")
SCALE = np.array([1.0, 2.0])
OBJECTS = [
    Field("int64"),
    Stage("stage", {"power": 2}),
    tensormill.Ragged(np.arange(3), np.array([1, 2])),
    LazyColumn([b"bytes"], THUMBNAIL),
    simulate.Scaling.fit(np.eye(2), "minmax"),
    simulate.read_parameters("in/throws.csv"),
]


def numbers_in(path, offset=0):
    values = np.array(path.read_text().split(), np.float32) + offset
    if values[0] == 3:
        raise Skip("three")
    if values[0] == 5:
        raise ItemError("five")
    return {"first": int(values[0]), "values": values}


def with_every_public_name(path):
    return {"names": len(PUBLIC) + len(OBJECTS), "stem": path.stem}


def with_decoders(path):
    return {"image": THUMBNAIL(path), "samples": WAVEFORM(path.with_name("0.wav")).size}


def with_spec(path):
    return {"windows": len(episodes.tensor_windows(episodes.open_episode(path), SPEC)[0])}


def stalling(path):
    if path.stem == "7" and "STALL" in os.environ:
        Path(os.environ["STALL"]).touch()
        time.sleep(600)
    return {"values": np.array(path.read_text().split(), np.float32)}


def flipped(source):
    return THUMBNAIL(source)[:, ::-1]


class Scaled:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, path):
        return {"scaled": SCALE * self.factor * int(path.stem)}


@generator("flight", depends=["throw"])
def flight(sample):
    return {"distance": sample["speed"] ** 2 + sample.rng.normal()}


@dataclasses.dataclass(frozen=True)
class Settings:
    count: int = tensormill.setting(6, kind="selection")
    step: float = tensormill.setting(0.5, minimum=0)
    table: Path | None = None


class Ramps(tensormill.Pipeline):
    Settings = Settings
    FIELD = Field("float32", (None,))

    def items(self):
        return [Item(f"ramp-{n}", value={"n": n}) for n in range(self.settings.count)]

    def schema(self):
        return {"ramp": self.FIELD}

    def process(self, item):
        if item.value["n"] == 2:
            raise Skip("two")
        return {"ramp": np.arange(1 + item.value["n"], dtype=np.float32) * self.settings.step}


class Misfit(Ramps):
    def process(self, item):
        return {"ramp": "text"} if item.value["n"] == 4 else super().process(item)


class WithAttributes(Ramps):
    def __init__(self, decoder):
        super().__init__(count=3)
        self.decoder, self.template = decoder, Item("template", 1)


def square(n):
    if n == 1:
        raise Skip("one")
    return n * n


def shade(n):
    return n + len(THUMBNAIL.sample_shape)


class Staged(tensormill.Pipeline):
    def items(self):
        return [Item(str(n), n) for n in range(5)]

    def stages(self):
        return [
            Stage("square", {"code": code_digest(square), "power": 2}, ("square",)),
            Stage("shade", {"code": f"v1-{code_digest(shade)}"}, ("shade",), after=("square",)),
        ]

    def process(self, item):
        return {"square": square(item.value), "shade": shade(item.value)}


TEXTS = {"inputs": "in/texts"}
THROWS = {"parameters": "in/throws.csv", "num_samples": 12, "seed": 1}
BUILDS = {
    "episodes": ("episodes", {"store": "in/store", "channels": "in/channels.json"}),
    "positions": ("positions", {"db": "in/positions.sqlite", "onnx": "in/net.onnx", "probes": ["/body_flat"]}),
    "corpus": ("corpus", {"input": ["in/corpus.jsonl"]}),
    "simulate": ("simulate", {"parameters": "in/parameters.csv", "generators": "eye", "num_samples": 8, "seed": 1}),
    "images": ("media", {"manifest": "in/media/files.csv", "kind": "image", "size": "8x12"}),
    "audio": ("media", {"inputs": "in/media/*.wav", "kind": "audio"}),
    "files": ("files", TEXTS | {"function": "in/my.py:load", "export": ["npz", "hdf5", "parquet", "zarr"]}),
    "function": ("files", TEXTS | {"function": numbers_in}),
    "partial": ("files", TEXTS | {"function": functools.partial(numbers_in, offset=1)}),
    "callable_object": ("files", TEXTS | {"function": Scaled(3)}),
    "every_public_name": ("files", TEXTS | {"function": with_every_public_name}),
    "decoders": ("files", {"inputs": "in/media/*.png", "function": with_decoders}),
    "spec": ("files", {"inputs": "in/store", "function": with_spec}),
    "generator": ("simulate", THROWS | {"generators": [flight]}),
    "generator_file": ("simulate", THROWS | {"generators": "in/model.py"}),
    "class_in_script": (Ramps, {"step": 0.25, "table": "in/throws.csv", "export": "hdf5"}),
    "class_in_file": ("in/tones.py:Tones", {}),
    "instance": (WithAttributes(THUMBNAIL), {}),
    "stages": (Staged, {}),
    "misfit": (Misfit, {}),
    "killed": ("files", TEXTS | {"function": stalling}),
    "never_killed": ("files", TEXTS | {"function": stalling}),
}


def build(client, name):
    pipeline, settings = BUILDS[name]
    return dataclasses.asdict(tensormill.build(pipeline, f"out/{name}", client, **settings))


def encoded(pattern):
    """Files' contents. A cache of paths also compares their ctimes, which no archive can restore."""
    return [path.read_bytes() for path in sorted(Path("in/media").glob(pattern))]


def cached(name):
    pattern, decoder = CACHES[name]
    sample = decoder(encoded(pattern)[0])
    return CachedLazyColumn(encoded(pattern), decoder, f"cache/{name}.npy", sample.shape, sample.dtype)


CACHES = {"image": ("*.png", THUMBNAIL), "audio": ("*.wav", WAVEFORM), "function": ("*.png", flipped)}


def use_cache(name):
    column = cached(name)
    return {"was_full": column.is_fully_cached(), "values": checksum(column[:])}


def all_rows(dataset):
    return [len(dataset), list(dataset), list(dataset.batches(2, seed=0))]


def stream_loader():
    loader = corpus.StreamLoader(corpus.stable_cfg("out/corpus", window=32), global_rows=2, steps=6)
    list(itertools.islice(loader, 2))
    return loader


def tier_loader():
    loader = corpus.MultiTierLoader(corpus.stable_cfg("out/corpus", window=32))
    list(loader.records(3))
    return loader


def opened(name, **options):
    return tensormill.open_dataset(f"out/{name}", **options)


# For each object that users pickle: how to make it, and how to use it.
PICKLES = {
    "dataset": (lambda: opened("files"), all_rows),
    "view": (lambda: opened("files").pick(["values"]).where(np.arange(8) % 3 > 0), all_rows),
    "split": (lambda: opened("files").split({"train": 0.5, "test": 0.5}, seed=1)["train"], all_rows),
    "windows": (lambda: opened("episodes"), all_rows),
    "other_windows": (lambda: opened("episodes", window_s=2, stride_s=1), all_rows),
    "positions": (lambda: opened("positions"), all_rows),
    "corpus": (lambda: opened("corpus"), all_rows),
    "images": (lambda: opened("images"), all_rows),
    "sweep": (lambda: opened("simulate"), lambda sweep: sweep.features("Wavefront")),
    "scaling": (lambda: simulate.Scaling.fit(np.eye(3), "standardize"), vars),
    "statistics": (lambda: opened("episodes").statistics(), lambda found: [found["X"].mean, found["X"].scale]),
    "schema": (lambda: opened("files").schema, str),
    "item": (lambda: Item("key", [1]), list),
    "lazy_column": (lambda: LazyColumn(encoded("*.png"), THUMBNAIL), lambda column: column[:]),
    "lazy_files": (lambda: LazyColumn(sorted(Path("in/media").glob("*.wav")), WAVEFORM), lambda column: column[:]),
    "clip": (lambda: WAVEFORM.clip("in/media/0.wav"), list),
    "cached_column": (lambda: cached("image"), lambda column: [column.is_fully_cached(), column[:]]),
    "image_decoder": (lambda: THUMBNAIL, lambda decode: decode("in/media/0.png")),
    "audio_decoder": (lambda: WAVEFORM, lambda decode: decode("in/media/0.wav")),
    "spec": (lambda: SPEC, lambda spec: episodes.tensor_windows(episodes.open_episode("in/store/0.tar.zst"), spec)[:4]),
    "episode": (
        lambda: episodes.open_episode("in/store/0.tar.zst"),
        lambda one: episodes.tensor_windows(one, SPEC)[:4],
    ),
    "tensor_windows": (lambda: episodes.tensor_windows(episodes.open_episode("in/store/0.tar.zst"), SPEC), list),
    "stream_loader": (stream_loader, list),
    "tier_loader": (tier_loader, lambda loader: list(loader.records(4))),
}


def save_pickle(name):
    make, use = PICKLES[name]
    held = make()
    if not name.endswith("loader"):  # An object that has been used may hold more, but a loader would move on.
        use(held)
    return Path(f"pickles/{name}.pickle").write_bytes(pickle.dumps(held))


def load_pickle(name):
    make, use = PICKLES[name]
    loaded = pickle.loads(Path(f"pickles/{name}.pickle").read_bytes())
    return {"loaded": checksum(use(loaded)), "new": checksum(use(make()))}


def checksum(value):
    text = json.dumps(value, default=lambda one: one.tolist() if hasattr(one, "tolist") else str(one))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def each(function, names):
    results = {}
    for name in names:
        try:
            results[name] = {"result": function(name)}
        except Exception:
            results[name] = {"error": traceback.format_exc()}
    return results


def main(command, *arguments):
    if command == "builds":
        with Client(arguments[0], set_as_default=False) as client:
            return each(functools.partial(build, client), arguments[1:] or BUILDS)
    commands = {"caches": (use_cache, CACHES), "save-pickles": (save_pickle, PICKLES)}
    return each(*commands.get(command, (load_pickle, PICKLES)))


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
