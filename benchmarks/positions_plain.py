"""The baselines of the positions benchmark, which share no code with the pipeline.

    python -m benchmarks.positions_plain floor NET.onnx PLANES.npy COUNT WORKERS OUT.npy
    python -m benchmarks.positions_plain script NET.onnx POSITIONS.sqlite COUNT OUT [PROBE]

The floor is batched inference on planes that are ready, with nothing kept but the wdl. The script is what people
write: one position at a time, with python-chess and h5py. The tests use its heuristics and planes as plain twins.
"""

import multiprocessing
import sys
from functools import partial
from pathlib import Path

import numpy as np

_BATCH_ROWS = 32
_WORTH = {1: 1, 2: 3, 3: 3, 4: 5, 5: 9, 6: 0}


def heuristics(board):
    white, black = _of_side(board, True), _of_side(board, False)
    return {name: white[name] - black[name] for name in white}


def _of_side(board, side):
    import chess

    own, pawns, their_pawns = board.occupied_co[side], *(list(board.pieces(chess.PAWN, s)) for s in (side, not side))
    attacks = {square: board.attacks_mask(square) for square in chess.scan_forward(own)}
    attacked = 0
    for mask in attacks.values():
        attacked |= mask
    ahead, king = 1 if side else -1, board.king(side)
    files, their_files = [pawn % 8 for pawn in pawns], {pawn % 8 for pawn in their_pawns}
    bishops, far_half = board.bishops & own, 0xFFFF_FFFF << 32 * side

    def ranks_ahead(square, of):
        return ahead * (square // 8 - of // 8) if abs(square % 8 - of % 8) <= 1 else 0

    return {
        "material": sum(_WORTH[board.piece_type_at(square)] for square in attacks),
        "mobility": sum((mask & ~own).bit_count() for s, mask in attacks.items() if s != king and s not in pawns),
        "center_control": sum((mask & chess.BB_CENTER).bit_count() for mask in attacks.values()),
        "space": (attacked & far_half).bit_count(),
        "king_shield": sum(ranks_ahead(pawn, king) in (1, 2) for pawn in pawns),
        "king_pressure": (attacked & chess.BB_KING_ATTACKS[board.king(not side)]).bit_count(),
        "passed_pawns": sum(all(ranks_ahead(theirs, pawn) <= 0 for theirs in their_pawns) for pawn in pawns),
        "doubled_pawns": len(files) - len(set(files)),
        "isolated_pawns": sum(file - 1 not in files and file + 1 not in files for file in files),
        "bishop_pair": int(bool(bishops & chess.BB_LIGHT_SQUARES and bishops & chess.BB_DARK_SQUARES)),
        "rook_files": sum(2 - (r % 8 in their_files) for r in board.pieces(chess.ROOK, side) if r % 8 not in files),
        "hanging_pieces": sum(
            s != king and not attacked >> s & 1 and board.is_attacked_by(not side, s) for s in attacks
        ),
    }


def planes(board):
    """[112, 8, 8], in input format 1."""
    import chess

    view = board if board.turn else board.mirror()
    masks = np.zeros(112, np.uint64)
    masks[:12] = [view.pieces_mask(kind, side) for side in (True, False) for kind in chess.PIECE_TYPES]
    if board.epd() != chess.Board().epd():
        masks[13:104] = np.tile(masks[:13], 7)
        if view.ep_square is not None:
            masks[19:104:13] ^= np.uint64(1 << view.ep_square + 8 | 1 << view.ep_square - 8)
    cells = np.unpackbits(masks.view(np.uint8), bitorder="little").reshape(112, 8, 8).astype(np.float32)
    rights = (view.has_queenside_castling_rights, view.has_kingside_castling_rights)
    constant = [*(has(side) for side in (True, False) for has in rights), not board.turn, board.halfmove_clock, 0, 1]
    cells[104:] = np.array(constant)[:, None, None]
    return cells


def script(net, db, count, out, *probes):
    import sqlite3

    import chess
    import h5py
    import onnx
    import pyarrow as pa
    import pyarrow.parquet as pq

    model = onnx.load(net)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in probes)
    session, count, rows = _session(model.SerializeToString(), threads=2), int(count), []
    Path(out).mkdir()
    query = sqlite3.connect(db).execute("SELECT id, fen FROM sampled_positions ORDER BY id LIMIT ?", [count])
    with h5py.File(Path(out, "tensors.h5"), "w") as file:
        for index, (db_id, fen) in enumerate(query):
            board = chess.Board(fen)
            rows.append({"sample_idx": index, "db_id": db_id, "fen": fen, **heuristics(board)})
            outputs = session.run(None, {"/input/planes": planes(board)[None]})
            for name, values in zip(("policy", "wdl", "probe"), outputs, strict=False):
                if not index:
                    shape = (count, *values.shape[1:])
                    file.create_dataset(name, shape, "f4", chunks=values.shape, compression="gzip", shuffle=True)
                file[name][index] = values[0]
    pq.write_table(pa.Table.from_pylist(rows), Path(out, "rows.parquet"), compression="zstd")


def floor(net, planes_path, count, workers, out):
    shares = np.array_split(np.arange(0, int(count), _BATCH_ROWS), int(workers))
    with multiprocessing.get_context("fork").Pool(int(workers)) as pool:
        np.save(out, np.concatenate(pool.map(partial(_infer, net, planes_path, int(count)), shares)))


def _infer(net, planes_path, count, starts):
    """The file holds a few whole batches, which are gone through again and again."""
    session, ready = _session(net, threads=1), np.load(planes_path)
    batches = (ready[start % len(ready) :][: min(_BATCH_ROWS, count - start)] for start in starts)
    return np.concatenate([session.run(None, {"/input/planes": batch})[1] for batch in batches])


def _session(model, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


if __name__ == "__main__":
    {"floor": floor, "script": script}[sys.argv[1]](*sys.argv[2:])
