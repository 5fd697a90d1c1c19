"""Writes recogniser.onnx: a tiny text recogniser with random weights, in the form in which PyTorch exports

    steps = torch.zeros(4, 12)
    for t in range(3):
        steps[t] = logits[t]

Needs the onnx package.
"""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

TEXT = """
<ir_version: 8, opset_import: ["" : 17]>
recogniser (float[1,1,16,32] image) => (float[4,12] text) <int64[2] rows = {8, 32},
        int64[1] at0 = {0}, int64[1] at1 = {1}, int64[1] at2 = {2}, int64[1] at3 = {3},
        int64[1,1] row0 = {0}, int64[1,1] row1 = {1}, int64[1,1] row2 = {2}, int64[2] size = {4, 12}> {
    ["/stem/Conv"] features = Conv <strides = [4, 4]> (image, stem)
    ["/stem/Relu"] active = Relu (features)
    ["/Transpose"] columns = Transpose <perm = [0, 3, 1, 2]> (active)
    ["/Reshape"] sequence = Reshape (columns, rows)
    ["/norm/LayerNormalization"] normed = LayerNormalization (sequence, gain, bias)
    ["/head/MatMul"] logits = MatMul (normed, head)
    ["/decoder/ConstantOfShape"] steps0 = ConstantOfShape (size)
    ["/decoder/Slice"] logits0 = Slice (logits, at0, at1)
    ["/decoder/ScatterND"] steps1 = ScatterND (steps0, row0, logits0)
    ["/decoder/Slice_1"] logits1 = Slice (logits, at1, at2)
    ["/decoder/ScatterND_1"] steps2 = ScatterND (steps1, row1, logits1)
    ["/decoder/Slice_2"] logits2 = Slice (logits, at2, at3)
    ["/decoder/ScatterND_2"] text = ScatterND (steps2, row2, logits2)
}"""
WEIGHTS = {"stem": (8, 1, 4, 4), "gain": (32,), "bias": (32,), "head": (32, 12)}
SOURCE_LINES = {"ScatterND": (61, "steps[t] = logits[t]"), "LayerNormalization": (55, "x = self.norm(x)")}


def main() -> None:
    model, random = onnx.parser.parse_model(TEXT), np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        weights = (0.3 * random.standard_normal(shape)).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    for node in model.graph.node:
        if node.op_type in SOURCE_LINES:
            line, code = SOURCE_LINES[node.op_type]
            node.doc_string = f'File "model.py", line {line}, in forward\n    {code}'
    onnx.save(model, Path(__file__).with_name("recogniser.onnx"))


if __name__ == "__main__":
    main()
