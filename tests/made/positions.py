"""Small networks in the shape of lc0's, and tables of positions for them."""

import contextlib
import sqlite3

import numpy as np
import onnx
from onnx import helper, numpy_helper

FENS = [
    "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1",
    "rnbqkbnr/pppppppp/8/8/4P3/8/PPPP1PPP/RNBQKBNR b KQkq e3 0 1",
    "r1bqkbnr/pppp1ppp/2n5/1B2p3/4P3/5N2/PPPP1PPP/RNBQK2R b KQkq - 3 3",
    "r4rk1/1b2bppp/p3pn2/1p6/3N4/1BN1B3/PPP2PPP/3R1RK1 b - - 3 15",
    "8/5pk1/6p1/3Q4/7P/8/2r3PK/8 w - - 9 41",
    "8/8/8/3k4/8/8/1R6/K7 w - - 12 70",
]
_WIDTHS = {"policy": 1858, "wdl": 3, "value": 1, "mlh": 1}


def settings(folder):
    rows = [(3 * number + 1, fen, 1200 + 25 * number) for number, fen in enumerate(fens(24))]
    db = write_table(folder / "positions.sqlite", "id INTEGER PRIMARY KEY, fen TEXT, rating INTEGER", rows)
    return {"db": db, "onnx": write_network(folder / "net.onnx"), "probes": ["/body/relu"]}


def fens(count):
    """Different positions: those above, with other halfmove clocks."""
    return [f"{FENS[n % len(FENS)].rsplit(' ', 2)[0]} {n // len(FENS)} 60" for n in range(count)]


def write_table(path, columns, rows, table="sampled_positions"):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute(f"CREATE TABLE {table} ({columns})")
        database.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)
    return path


def write_network(path, heads=("policy", "wdl"), *, batch="batch", dtype=np.float32, names=None, seed=0, **saving):
    """Its body is flattened to [batch * 64, 4], as an attention network's is. `names` renames heads."""
    rng, kind = np.random.default_rng(seed), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    shapes = {"embedding": (112, 4), "dense": (256, 8), **{head: (8, _WIDTHS[head]) for head in heads}}
    weights = {name: (rng.normal(size=shape) / shape[0] ** 0.5).astype(dtype) for name, shape in shapes.items()}
    weights |= {"by_square": np.array([-1, 112]), "by_board": np.array([-1, 256]), "as_grid": np.array([-1, 64, 4])}
    nodes = [
        helper.make_node("Transpose", ["/input/planes"], ["/body/transpose"], perm=[0, 2, 3, 1]),
        helper.make_node("Reshape", ["/body/transpose", "by_square"], ["/body/squares"]),
        helper.make_node("MatMul", ["/body/squares", "embedding"], ["/body/matmul"]),
        helper.make_node("Relu", ["/body/matmul"], ["/body/relu"]),
        helper.make_node("Reshape", ["/body/relu", "as_grid"], ["/body/grid"]),
        helper.make_node("Transpose", ["/body/grid"], ["/body/squares_first"], perm=[1, 0, 2]),
        helper.make_node("Neg", ["dense"], ["/constant"]),
        helper.make_node("Reshape", ["/body/relu", "by_board"], ["/body/flat"]),
        helper.make_node("MatMul", ["/body/flat", "dense"], ["/body_flat"]),
    ]
    outputs = []
    for head in heads:
        name = (names or {}).get(head, f"/output/{head}")
        nodes.append(helper.make_node("MatMul", ["/body_flat", head], [f"/{head}/logits"]))
        nodes.append(helper.make_node("Softmax" if head == "wdl" else "Identity", [f"/{head}/logits"], [name]))
        outputs.append(helper.make_tensor_value_info(name, kind, [batch, _WIDTHS[head]]))
    planes = helper.make_tensor_value_info("/input/planes", kind, [batch, 112, 8, 8])
    constants = [numpy_helper.from_array(values, name) for name, values in weights.items()]
    graph = helper.make_graph(nodes, "made", [planes], outputs, constants)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path, **saving)
    return path


def random_game(rng, *, chess960=False, plies=120):
    """A python-chess board with its moves. Captures, castling, pawn moves and going back are favoured."""
    import chess

    board = chess.Board.from_chess960_pos(rng.randrange(960)) if chess960 else chess.Board()
    while len(board.move_stack) < plies and (moves := list(board.legal_moves)):
        last = board.move_stack[-2:-1]
        back = [
            move
            for move in moves
            for own in last
            if (move.from_square, move.to_square) == (own.to_square, own.from_square)
        ]
        rare = [move for move in moves if board.is_castling(move) or board.is_en_passant(move) or move.promotion]
        pawns = [move for move in moves if board.piece_type_at(move.from_square) == chess.PAWN]
        board.push(rng.choice(rng.choice([moves, moves, back, back, rare, rare, rare, pawns]) or moves))
    return board


def boards_of(game):
    """The position before each move."""
    board = game.root()
    for move in game.move_stack:
        yield board.copy(stack=False)
        board.push(move)


def exported(out_dir):
    """The usual export: its rows as one Arrow table, and its tensors by name."""
    import h5py
    import pyarrow.parquet as pq

    with h5py.File(out_dir / "tensors.h5") as file:
        return pq.read_table(out_dir / "parquet"), {name: file[name][()] for name in file}


def run_network(path, planes, name):
    """One tensor, the plain way: the model is edited with `onnx`, and run once."""
    import onnxruntime

    model = onnx.load(path)
    model.graph.ClearField("output")
    model.graph.output.append(onnx.ValueInfoProto(name=name))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run([name], {"/input/planes": planes})[0]


def as_planes(masks, values):
    """[n, 112, 8, 8] from the masks and values [n, 112] that lc0 holds."""
    bits = np.asarray(masks, np.uint64)[..., None] >> np.arange(64, dtype=np.uint64) & 1
    return (bits * np.asarray(values, np.float32)[..., None]).astype(np.float32).reshape(-1, 112, 8, 8)
