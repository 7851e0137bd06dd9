"""Small ONNX models, tables for them, and the plain way to run one: a row at a time."""

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
from onnx import numpy_helper, parser

WORDS, WIDTH = 50, 6

ENCODER = """
encoder (int64[batch, steps] input_ids, int64[batch, steps] attention_mask)
    => (float[batch, steps, 6] hidden, float[batch, 6] summary) {
    embedded = Gather(table, input_ids)
    keys = Transpose<perm = [0, 2, 1]>(embedded)
    scores = MatMul(embedded, keys)
    real = Cast<to = 1>(attention_mask)
    ones = Constant<value = float {1}>()
    huge = Constant<value = float {10000}>()
    second = Constant<value = int64[1] {1}>()
    padded = Sub(real, ones)
    penalty = Mul(padded, huge)
    by_key = Unsqueeze(penalty, second)
    masked = Add(scores, by_key)
    attention = Softmax(masked)
    mixed = MatMul(attention, embedded)
    by_token = Constant<value = int64[2] {-1, 6}>()
    folded = Reshape(mixed, by_token)
    steps_first = Transpose<perm = [1, 0, 2]>(mixed)
    leaky = ReduceMean<axes = [1], keepdims = 0>(mixed)
    size = Shape(mixed)
    hidden = Tanh(mixed)
    zero = Constant<value = int64 {0}>()
    summary = Gather<axis = 1>(hidden, zero)
}
"""
"""One layer of attention. Padding changes only `leaky`, and `size` has no share for a row."""

CLASSIFIER = """
classifier (float[batch, 3, 8, 8] image) => (float[batch, 6] logits) {
    convolved = Conv(image, kernel)
    relu = Relu(convolved)
    logits = ReduceMean<axes = [2, 3], keepdims = 0>(relu)
    usual = ReduceMean<axes = [0]>(logits)
    centred = Sub(logits, usual)
}
"""
"""A row's `centred` depends on the rows beside it."""


def settings(folder):
    table = write_rows(folder / "docs.parquet", input_ids=token_rows(12))
    model = write_model(folder / "encoder.onnx")
    return {"rows": str(table), "key": "id", "onnx": model, "probes": ["attention"], "keep": "id"}


def token_rows(count, longest=24):
    rng = np.random.default_rng(0)
    return [rng.integers(1, WORDS, rng.integers(1, longest + 1)).tolist() for _ in range(count)]


def write_rows(path, **columns):
    pq.write_table(pa.table({"id": range(len(next(iter(columns.values())))), **columns}), path)
    return path


def write_model(path, graph=ENCODER, seed=0, **saving):
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 3]>{graph}')
    rng = np.random.default_rng(seed)
    for name, shape in {"table": (WORDS, WIDTH), "kernel": (WIDTH, 3, 3, 3)}.items():
        if any(name in node.input for node in model.graph.node):
            model.graph.initializer.append(numpy_helper.from_array(rng.normal(size=shape).astype(np.float32), name))
    onnx.save(model, path, **saving)
    return path


def one_at_a_time(path, names, rows):
    """Each row's named tensors, as the model gives them for a batch that holds only that row."""
    model = onnx.load(path)
    model.graph.ClearField("output")
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    feeds = ({name: np.asarray(value)[None] for name, value in row.items()} for row in rows)
    return [dict(zip(names, session.run(names, feed), strict=True)) for feed in feeds]


def with_masks(tokens):
    return [{"input_ids": ids, "attention_mask": [1] * len(ids)} for ids in tokens]
