"""python -m benchmarks.rivals_jobs ENGINE JOB KERNEL INPUT OUT: one job, as a user of another engine writes it.

ENGINE is datatrove, datasets or floor; JOB is images or episodes; KERNEL is plain or ours. Each process imports
only the engine and the kernel that it runs. Images are stored as raw bytes, which both engines write fastest.
"""

import csv
import json
import multiprocessing
import sys
from functools import cache, partial
from pathlib import Path

WORKERS = 2


def image_records(manifest):
    with open(manifest) as lines:
        return [
            {"path": str(manifest.parent / row["path"]), "label": int(row["label"])} for row in csv.DictReader(lines)
        ]


def episode_records(folder):
    return [{"path": str(path)} for path in sorted((folder / "store").glob("*/*.tar.zst"))]


def plain_image(path, source, out):
    from benchmarks.media_plain import decode_image

    return {"image": decode_image(path).tobytes()}


def our_image(path, source, out):
    return {"image": _our_decoder()(path).tobytes()}


def plain_episode(path, source, out):
    from benchmarks.episodes_plain import build_episode

    return {"npz": str(build_episode(path, _plain_spec(source), out))}


def our_episode(path, source, out):
    from tensormill.episodes.on_demand import episode_arrays
    from tensormill.toolkit import compressed_npz

    arrays = episode_arrays(path, _our_spec(source))
    target = out / f"host={arrays['host_id']}" / f"{arrays['episode_id']}.npz"
    target.parent.mkdir(parents=True, exist_ok=True)
    with open(target, "wb") as file:
        file.writelines(compressed_npz(arrays))
    return {"npz": str(target)}


@cache
def _our_decoder():
    from tensormill.media import ImageDecoder

    return ImageDecoder(224)


@cache
def _plain_spec(folder):
    return json.loads((folder / "channels.json").read_text())


@cache
def _our_spec(folder):
    from tensormill.episodes import load_spec

    return load_spec(folder / "channels.json")


def on_datasets(records, kernel, out):
    """Leaves one Arrow file for each process."""
    import datasets

    datasets.disable_progress_bars()
    datasets.Dataset.from_list(records).map(
        kernel, input_columns="path", num_proc=WORKERS, cache_file_name=str(out / "rows.arrow"), writer_batch_size=200
    )


def on_datatrove(records, kernel, out):
    """Leaves one Parquet file for each task."""
    from datatrove.data import Document
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.writers import ParquetWriter

    def documents(data, rank, world_size):
        for record in records[rank::world_size]:
            yield Document(text=record["path"], id=record["path"], metadata=record | kernel(record["path"]))

    writer = ParquetWriter(str(out), compression=None, adapter=lambda _, document: document.metadata, batch_size=200)
    LocalPipelineExecutor([documents, writer], WORKERS, WORKERS, str(out / "logs"), start_method="fork").run()


def on_nothing(records, kernel, out):
    """The floor: the kernel alone, with nothing sent back or written."""
    with multiprocessing.Pool(WORKERS) as pool:
        pool.map(partial(_discard, kernel), [record["path"] for record in records], chunksize=8)


def _discard(kernel, path):
    kernel(path)


ENGINES = {"datasets": on_datasets, "datatrove": on_datatrove, "floor": on_nothing}
RECORDS = {"images": image_records, "episodes": episode_records}
KERNELS = {
    "images": {"plain": plain_image, "ours": our_image},
    "episodes": {"plain": plain_episode, "ours": our_episode},
}


def main(engine, job, kernel, source, out):
    source, out = Path(source), Path(out)
    out.mkdir()
    ENGINES[engine](RECORDS[job](source), partial(KERNELS[job][kernel], source=source, out=out), out)


if __name__ == "__main__":
    from benchmarks import rivals_jobs  # under this name, its functions reach the workers by reference

    rivals_jobs.main(*sys.argv[1:])
