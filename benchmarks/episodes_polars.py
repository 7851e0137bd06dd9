"""The plain script with Polars as its parser: python -m benchmarks.episodes_polars STORE CHANNELS OUT WORKERS

Polars is given the schema, so that it infers nothing and skips the keys that are not wanted.
"""

import os
import sys

from benchmarks import episodes_plain


def read_columns(data, time, fields):
    import polars as pl  # It is imported in each worker, as its threads would not survive the fork.

    schema, columns = {time: pl.Int64}, [pl.col(time)]
    for field in fields:
        outer, _, inner = field.partition(".")
        if not inner:
            schema[outer], column = pl.Float64, pl.col(outer)
        elif inner.isdigit():
            schema[outer], column = pl.List(pl.Float64), pl.col(outer).list.get(int(inner))
        else:
            known = schema[outer].fields if outer in schema else []
            schema[outer], column = pl.Struct([*known, pl.Field(inner, pl.Float64)]), pl.col(outer).struct.field(inner)
        columns.append(column.alias(field))
    table = pl.read_ndjson(data, schema=schema).select(columns)
    return table[time].to_numpy(), {field: table[field].to_numpy() for field in fields}


if __name__ == "__main__":
    os.environ["POLARS_MAX_THREADS"] = "1"  # The workers already use every core.
    episodes_plain.main(*sys.argv[1:], read=read_columns)
