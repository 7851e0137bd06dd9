"""The same rows in every form that a source reads, for tests of `map`."""

import csv
import gzip
import io
import json
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq

TABLE_FORMS = ("parquet", "jsonl", "jsonl.gz", "json", "csv")
SHARD_FORMS = ("tar", "tar.gz", "tar.xz", "zip")


def documents(count, first=0):
    return [{"id": f"d{n}", "n": n, "text": f"word {n} é"} for n in range(first, first + count)]


def write_table(path, rows, row_group_size=None):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=row_group_size)
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows, indent=2))
    elif path.suffix == ".csv":
        with open(path, "w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
    else:
        lines = "".join(json.dumps(row) + "\n" for row in rows).encode()
        path.write_bytes(gzip.compress(lines) if path.suffix == ".gz" else lines)
    return path


def members_of(rows):
    return [(f"{row['id']}.{suffix}", str(row[suffix]).encode()) for row in rows for suffix in ("n", "text")]


def write_shard(path, members):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members:
                archive.writestr(name, content)
        return path
    with tarfile.open(path, "w" if path.suffix == ".tar" else f"w:{path.suffix[1:]}") as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path
