"""A light batched function, and Hugging Face datasets and Daft running it: python -m ... ENGINE TABLE OUT"""

import sys

import numpy as np

BATCH_ROWS, WORKERS = 1_000, 2


def light(batch):
    return {"words": [len(text.split()) for text in batch["text"]], "scaled": np.asarray(batch["score"]) * 2}


def size(path):
    return {"size": path.stat().st_size}


def with_datasets(table, out):
    """The results are the Arrow files in its cache. They are not written a second time, as Parquet."""
    import datasets

    datasets.disable_progress_bars()
    rows = datasets.load_dataset("parquet", data_files=table, split="train", cache_dir=out)
    rows.map(
        light,
        batched=True,
        batch_size=BATCH_ROWS,
        num_proc=WORKERS,
        remove_columns=["text", "score"],
        cache_file_name=f"{out}/result.arrow",
    )


def with_daft(table, out):
    import daft

    result = daft.DataType.struct({"words": daft.DataType.int64(), "scaled": daft.DataType.float64()})

    @daft.func.batch(return_dtype=result, batch_size=BATCH_ROWS, unnest=True)
    def mapped(text, score):
        import pyarrow as pa

        columns = light({"text": text.to_pylist(), "score": score.to_arrow().to_numpy()})
        return pa.StructArray.from_arrays(list(map(pa.array, columns.values())), list(columns))

    daft.read_parquet(table).select("id", mapped(daft.col("text"), daft.col("score"))).write_parquet(out)


if __name__ == "__main__":
    {"datasets": with_datasets, "daft": with_daft}[sys.argv[1]](*sys.argv[2:])
