"""The settings of the positions pipeline."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensormill import setting
from tensormill.positions.planes import HistoryFill, InputFormat
from tensormill.toolkit import TableSettings


@dataclass(frozen=True)
class PositionsSettings(TableSettings):
    db: Path | None = setting(None, kind="selection", metavar="FILE", help="an SQLite database; it is only read")
    table: str = setting("sampled_positions", kind="selection", metavar="NAME", help="of --db, with id and fen")
    input: Path | None = setting(
        None, kind="selection", metavar="FILE", help="in place of --db: FENs, EPD, CSV, JSON lines, Parquet or PGN"
    )
    onnx: Path | None = setting(None, kind="code", metavar="FILE", help="the network, as lc0's leela2onnx writes it")
    probes: tuple[str, ...] = setting((), metavar="NAME", help="inner tensors to store beside the outputs")
    probe_config: Path | None = setting(
        None, metavar="FILE.yaml", help="with onnx_path, weights_path and tensors_to_expose"
    )
    list_probes: bool = setting(False, kind="run", help="show the network's tensors and their shapes; build nothing")
    weights: Path | None = setting(None, metavar="FILE", help="the network's .pb.gz, which names its input format")
    input_format: InputFormat | None = setting(None, help="lc0's input format (default: that of --weights, or 1)")
    history_fill: HistoryFill = setting("fen_only", help="how earlier positions are made up where none are known")
    heuristics: str | Callable[[str], Mapping[str, Any]] | None = setting(
        None, kind="code", metavar="FILE.py:NAME", help="takes a FEN; returns a dict of columns to replace the twelve"
    )
    ort_provider: str = setting("auto", kind="run", metavar="auto|cpu|cuda|...", help="where onnxruntime computes")
    write_batch_rows: int = setting(8192, kind="export", minimum=1, help="in a row group of a Parquet shard")
    parquet_shard_rows: int = setting(50_000, kind="export", minimum=1, help="in a Parquet shard")
    hdf5_chunk_rows: int = setting(8, kind="export", minimum=1, help="in a chunk of tensors.h5; few suit shuffling")
