"""The parts of quantization.py that need the peers: `onnxruntime|aimet MODEL OUT BITS` and `snr MODEL OUT`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime


def samples_in(folder: Path) -> Iterator[dict[str, Any]]:
    return (dict(np.load(file)) for file in sorted(folder.glob("*.npz")))


class Reader:
    def __init__(self, folder: Path) -> None:
        self.samples = samples_in(folder)

    def get_next(self) -> dict[str, Any] | None:
        return next(self.samples, None)


def by_onnxruntime(model: Path, output: Path, bits: int) -> None:
    """ONNX Runtime's recipe for its QNN provider."""
    from onnxruntime import quantization
    from onnxruntime.quantization.execution_providers.qnn import get_qnn_qdq_config

    output.write_bytes(model.read_bytes())  # it writes beside its input
    levels = quantization.QuantType.QUInt16 if bits == 16 else quantization.QuantType.QUInt8
    reader = Reader(model.with_suffix(".inputs") / "calibration")
    quantization.quantize(output, output, get_qnn_qdq_config(output, reader, activation_type=levels))


def by_aimet(model: Path, output: Path, bits: int) -> None:
    """AIMET's settings for the same chip, after the folding of batch norms that its guide asks for."""
    import aimet_onnx
    from aimet_onnx.batch_norm_fold import fold_all_batch_norms_to_weight

    proto, folder = onnx.load(model), model.with_suffix(".inputs") / "calibration"
    fold_all_batch_norms_to_weight(proto)
    simulation = aimet_onnx.QuantizationSimModel(
        proto, activation_type=f"int{bits}", config_file="htp_v75", dummy_input=next(samples_in(folder))
    )
    simulation.compute_encodings(samples_in(folder))
    onnx.save(simulation.to_onnx_qdq(prequantize_constants=True), output)


def parts_of(model: Path, sample: dict[str, Any]) -> dict[str, tuple[int, Any]]:
    """For each output that a Concat makes: its axis, and where along that one operand ends and the next begins."""
    proto = onnx.load(model)
    names = {output.name for output in proto.graph.output}
    joins = [node for node in proto.graph.node if node.op_type == "Concat" and node.output[0] in names]
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for node in joins for name in node.input)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    axes = [node.attribute[0].i for node in joins]
    return {
        node.output[0]: (axis, np.cumsum([part.shape[axis] for part in session.run(list(node.input), sample)])[:-1])
        for node, axis in zip(joins, axes)
    }


def lowest_snr(model: Path, quantized: Path) -> float:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    ours, theirs = (onnxruntime.InferenceSession(path, options) for path in (model, quantized))
    samples = list(samples_in(model.with_suffix(".inputs")))
    parts, ratios = parts_of(model, samples[0]), []
    for sample in samples:
        for output, expected, actual in zip(ours.get_outputs(), ours.run(None, sample), theirs.run(None, sample)):
            axis, ends = parts.get(output.name, (0, []))
            for want, got in zip(np.split(expected, ends, axis), np.split(actual, ends, axis)):
                ratios.append(10 * np.log10(np.square(want, dtype=float).sum() / np.square(got - want).sum()))
    return float(np.min(ratios))


if __name__ == "__main__":
    if quantize := {"onnxruntime": by_onnxruntime, "aimet": by_aimet}.get(sys.argv[1]):
        quantize(Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
    else:
        print(np.nan_to_num(lowest_snr(Path(sys.argv[2]), Path(sys.argv[3])), nan=-200, neginf=-200))
