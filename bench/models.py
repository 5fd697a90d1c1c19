"""The benchmark's own models, and its node count. Runs in the peers' environment, which has onnx.

python models.py make FOLDER
python models.py make-large FOLDER
python models.py count MODEL
python models.py witness TEXT MODEL
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser


class Network:
    """Repeats blocks of ONNX text. In a block, `IN` is the tensor so far, `OUT` the next, and `_name` is its own."""

    def __init__(self, shape: str, output_shape: str) -> None:
        self.header = f'<ir_version: 7, opset_import: ["": 13]> net (float[{shape}] t0) => (float[{output_shape}] y)'
        self.blocks: list[str] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(1)

    def add(self, text: str, **weights: tuple[int, ...]) -> None:
        index = len(self.blocks)
        text = text.replace("IN", f"t{index}").replace("OUT", f"t{index + 1}")
        self.blocks.append(text.replace(" _", f" b{index}_").replace("(_", f"(b{index}_"))
        for name, dims in weights.items():
            values = (self.random.random(dims, dtype=np.float32) + np.float32(0.5)) / np.float32(max(dims))
            self.weights.append(numpy_helper.from_array(values, f"b{index}_{name}"))

    def model(self) -> onnx.ModelProto:
        model = parser.parse_model(f"{self.header} {{ {' '.join(self.blocks)} y = Identity(t{len(self.blocks)}) }}")
        model.graph.initializer.extend(self.weights)
        return model


RESIDUAL = """
    _pads = Constant<value_ints = [0, 0, 1, 1, 0, 0, 1, 1]>()
    _padded = Pad(IN, _pads)
    _conv = Conv(_padded, _w)
    _norm = BatchNormalization(_conv, _scale, _shift, _mean, _variance)
    _sum = Add(_norm, IN)
    OUT = Relu(_sum)
"""

# Attention over heads, with the shape arithmetic that tracing `x.view(b, n, 4, -1)` leaves behind.
ATTENTION = """
    _zero = Constant<value_int = 0>()
    _one = Constant<value_int = 1>()
    _front = Constant<value_ints = [0]>()
    _heads = Constant<value_ints = [4, -1]>()
    _rest = Constant<value_ints = [-1]>()
    _shape = Shape(IN)
    _b = Gather(_shape, _zero)
    _n = Gather(_shape, _one)
    _b1 = Unsqueeze(_b, _front)
    _n1 = Unsqueeze(_n, _front)
    _apart = Concat<axis = 0>(_b1, _n1, _heads)
    _whole = Concat<axis = 0>(_b1, _n1, _rest)
    _wt = Transpose(_w)
    _projected = MatMul(IN, _wt)
    _biased = Add(_projected, _bias)
    _viewed = Reshape(_biased, _apart)
    _q = Transpose<perm = [0, 2, 1, 3]>(_viewed)
    _k = Transpose<perm = [0, 1, 3, 2]>(_q)
    _scores = MatMul(_q, _k)
    _weights = Softmax(_scores)
    _same = Cast<to = 1>(_weights)
    _mixed = MatMul(_same, _q)
    _back = Transpose<perm = [0, 2, 1, 3]>(_mixed)
    _merged = Reshape(_back, _whole)
    _kept = Dropout(_merged)
    OUT = Add(IN, _kept)
"""

# A causal mask that would take 256 MB as a constant.
MASKED = """
    _size = Constant<value_ints = [8192, 8192]>()
    _axis = Constant<value_int = 0>()
    _ones = ConstantOfShape<value = float[1] {1}>(_size)
    _ramp = CumSum(_ones, _axis)
    OUT = MatMul(IN, _ramp)
"""


def convolutional(blocks: int, channels: int) -> Network:
    network = Network(f"1, {channels}, 56, 56", f"1, {channels}, 56, 56")
    vectors = dict.fromkeys(["scale", "shift", "mean", "variance"], (channels,))
    for _ in range(blocks):
        network.add(RESIDUAL, w=(channels, channels, 3, 3), **vectors)
    return network


def transformer(blocks: int, width: int) -> Network:
    network = Network(f"batch, length, {width}", f"batch, length, {width}")
    for _ in range(blocks):
        network.add(ATTENTION, w=(width, width), bias=(width,))
    return network


def masked() -> Network:
    network = Network("1, 8192", "1, 8192")
    network.add(MASKED)
    return network


MODELS: dict[str, Callable[[], Network]] = {
    "convolutional": lambda: convolutional(blocks=50, channels=128),
    "transformer": lambda: transformer(blocks=24, width=512),
    "transformer_deep": lambda: transformer(blocks=400, width=16),
    "large_constant": masked,
}


def make(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, network in MODELS.items():
        onnx.save(network().model(), folder / f"{name}.onnx")


def make_large(folder: Path) -> None:
    onnx.save(masked().model(), folder / "large_constant.onnx")
    for nodes in (10_000, 100_000):
        network = transformer(blocks=nodes // ATTENTION.count("\n"), width=16)
        onnx.save(network.model(), folder / f"nodes_{nodes}.onnx")
    for gigabytes in (1, 3):
        network = Network("1, 4096", "1, 4096")
        for _ in range(16 * gigabytes):
            network.add("OUT = MatMul(IN, _w)", w=(4096, 4096))
        name = f"weights_{gigabytes}.onnx"
        onnx.save(network.model(), folder / name, save_as_external_data=gigabytes > 2, location=f"{name}.data")


def count(graph: onnx.GraphProto) -> int:
    """With subgraphs. A Constant node counts as a weight, not as a node."""
    inner = (attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g"))
    return len([node for node in graph.node if node.op_type != "Constant"]) + sum(map(count, inner))


def save_witness(text: str, path: str) -> None:
    """An input whose name starts with "stored" stands for a constant."""
    model = parser.parse_model(text)
    for port in [port for port in model.graph.input if port.name.startswith("stored")]:
        kind = port.type.tensor_type
        values = np.random.default_rng(0).uniform(0.1, 1, [size.dim_value for size in kind.shape.dim])
        stored = np.asarray(values, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
        model.graph.initializer.append(numpy_helper.from_array(stored, port.name))
        model.graph.input.remove(port)
    onnx.save(model, path)


if __name__ == "__main__":
    commands: dict[tuple[str, int], Callable[..., None]] = {
        ("make", 1): lambda folder: make(Path(folder)),
        ("make-large", 1): lambda folder: make_large(Path(folder)),
        ("count", 1): lambda path: print(count(onnx.load(path, load_external_data=False).graph)),
        ("witness", 2): save_witness,
    }
    _, name, *arguments = sys.argv if len(sys.argv) > 1 else ["", ""]
    if (name, len(arguments)) not in commands:
        sys.exit(__doc__)
    commands[name, len(arguments)](*arguments)
