"""Real models from the Hugging Face hub, for tests and benchmarks. They stay in the hub's own cache."""

from pydoc_data.topics import topics

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

MINILM_LAYER, RESNET_LAYER = "/encoder/layer.2/output/LayerNorm/Add_1_output_0", "layer4.0.act1"


def minilm():
    """The paths of Xenova/all-MiniLM-L6-v2 and of its tokenizer."""
    return [hf_hub_download("Xenova/all-MiniLM-L6-v2", name) for name in ("onnx/model.onnx", "tokenizer.json")]


def write_resnet18(path):
    """timm/resnet18.a1_in1k as ONNX. The graph is written here from its weights, which needs no PyTorch."""
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    nodes = []

    def node(kind, inputs, name, **attributes):
        nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def convolved(source, conv, norm, stride):
        padding = weights[f"{conv}.weight"].shape[-1] // 2
        node("Conv", [source, f"{conv}.weight"], conv, strides=[stride] * 2, pads=[padding] * 4)
        statistics = [f"{norm}.{name}" for name in ("weight", "bias", "running_mean", "running_var")]
        return node("BatchNormalization", [conv, *statistics], norm)

    last = node("Relu", [convolved("image", "conv1", "bn1", 2)], "act1")
    last = node("MaxPool", [last], "maxpool", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{number}" for layer in range(1, 5) for number in range(2)):
        shrinks = f"{block}.downsample.0.weight" in weights
        inner = node("Relu", [convolved(last, f"{block}.conv1", f"{block}.bn1", 1 + shrinks)], f"{block}.act1")
        inner = convolved(inner, f"{block}.conv2", f"{block}.bn2", 1)
        shortcut = convolved(last, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else last
        last = node("Relu", [node("Add", [inner, shortcut], f"{block}.sum")], f"{block}.act2")
    features = node("Flatten", [node("GlobalAveragePool", [last], "global_pool")], "features")
    node("Gemm", [features, "fc.weight", "fc.bias"], "logits", transB=1)
    graph = helper.make_graph(
        nodes,
        "resnet18",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(one, name) for name, one in weights.items() if one.dtype == np.float32],
    )
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def paragraphs():
    """English of mixed lengths: Python's own language reference, from a word to a page at a time."""
    found = (" ".join(one.split()) for text in topics.values() for one in text.split("\n\n"))
    return list(dict.fromkeys(one for one in found if one[:1].isalpha()))
