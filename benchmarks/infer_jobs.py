"""What `infer` is given to prepare its inputs, and its baselines: python -m benchmarks.infer_jobs ENGINE ARGUMENT...

Every engine runs 2 processes with one thread each, and batches of 32.
"""

import multiprocessing
import os
import sys
from functools import cache, partial

import numpy as np

BATCH_ROWS, WORKERS, MOST_TOKENS = 32, 2, 256
IMAGE_SHAPE = (3, 224, 224)
VOCABULARY = "BENCHMARK_VOCABULARY"

_MEAN, _STD = (np.float32(values).reshape(3, 1, 1) for values in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
_ENCODED = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}


def normalise(batch):
    floats = np.divide(batch["image"], np.float32(255), dtype=np.float32)
    floats -= _MEAN
    floats /= _STD
    return floats


class Tokenize:
    """Pads each batch to its longest text. MiniLM is meant for at most 256 tokens."""

    def __init__(self):
        import tokenizers

        tokenizers.set_max_threads(1)
        tokenizer = tokenizers.Tokenizer.from_file(os.environ[VOCABULARY])
        tokenizer.padding, tokenizer.truncation = tokenizers.Padding(), tokenizers.Truncation(MOST_TOKENS)
        self.tokenizer = tokenizer.compile()

    def __call__(self, batch):
        found = self.tokenizer.encode_batch(list(batch["text"]))
        return {name: np.array([getattr(one, field) for one in found]) for name, field in _ENCODED.items()}


def bare(model, ready_path, count, out):
    """Batched inference on floats that are ready. The file holds one batch, which is run again and again."""
    shares = np.array_split(np.arange(0, int(count), BATCH_ROWS), WORKERS)
    with multiprocessing.get_context("fork").Pool(WORKERS) as pool:
        np.save(out, np.concatenate(pool.map(partial(_classify, model, ready_path), shares)))


def _classify(model, ready_path, starts):
    ready = np.load(ready_path)
    return np.concatenate([_session(model).run(None, {"image": ready})[0] for _ in starts])


def with_daft(model, table, out):
    import daft

    @daft.cls(max_concurrency=WORKERS)
    class Classify:
        @daft.method.batch(return_dtype=daft.DataType.embedding(daft.DataType.float32(), 1000), batch_size=BATCH_ROWS)
        def logits(self, image):
            pixels = np.frombuffer(b"".join(image.to_pylist()), np.uint8).reshape(-1, *IMAGE_SHAPE)
            return list(_session(model).run(None, {"image": normalise({"image": pixels})})[0])

    daft.read_parquet(table).select("id", Classify().logits(daft.col("image")).alias("logits")).write_parquet(out)


def with_datasets(model, table, out):
    """The results are the Arrow files in its cache."""
    import datasets

    datasets.disable_progress_bars()
    rows = datasets.load_dataset("parquet", data_files=table, split="train", cache_dir=out)
    rows.map(
        _embed,
        batched=True,
        batch_size=BATCH_ROWS,
        num_proc=WORKERS,
        fn_kwargs={"model": model},
        remove_columns=["text"],
        cache_file_name=f"{out}/result.arrow",
    )


def _embed(batch, model):
    feed = _tokenizer()(batch)
    hidden, mask = _session(model).run(None, feed)[0], feed["attention_mask"][..., None].astype(np.float32)
    return {"embedding": (hidden * mask).sum(1) / mask.sum(1)}


@cache
def _tokenizer():
    return Tokenize()


@cache
def _session(model):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


if __name__ == "__main__":
    from benchmarks import infer_jobs  # Rivals pickle functions, and need them in a module that has a name.

    {"bare": infer_jobs.bare, "daft": infer_jobs.with_daft, "datasets": infer_jobs.with_datasets}[sys.argv[1]](
        *sys.argv[2:]
    )
