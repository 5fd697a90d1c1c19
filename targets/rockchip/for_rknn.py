"""Rockchip's toolkit. It succeeds whatever it leaves to the CPU, so the verdict is read from its table of layers."""

from __future__ import annotations

import contextlib
import importlib
import re
from typing import Any

import onnx
from job import Arrays, FallbackError, Job, Runner
from rknn.api import RKNN

# The toolkit imports these as it builds, which takes longer than a small model does. Here it happens once for all.
for module in ("onnxruntime", "pkg_resources"):
    with contextlib.suppress(ImportError):
        importlib.import_module(module)

# These only move data, and the runtime does that on the CPU in any model.
FREE_ON_CPU = {"InputOperator", "OutputOperator", "Reshape", "Transpose"}
LAYER = re.compile(r"\] \d+ +(?P<op>\w+) +\w+ +(?P<place>CPU|NPU|GPU) ")
COSTS = re.compile(LAYER.pattern + r".* \d+/\d+/(?P<cycles>\d+) +(?P<traffic_kb>\d+) ")


def build(job: Job) -> Runner | None:
    toolkit = RKNN(verbose=True)
    toolkit.config(target_platform=job.options["chip"])
    if toolkit.load_onnx(job.model) != 0 or toolkit.build(do_quantization=False) != 0:
        raise RuntimeError("; ".join(re.findall(r"(?m)^\W*E (.*)", job.log())) or "the toolkit does not build it")
    # Such a model builds, and then fails on the board.
    too_large = re.search(r"REGTASK: .*exceeds the limit.*", job.log())
    if too_large:
        raise RuntimeError(too_large[0])
    layers = list(LAYER.finditer(job.log()))
    if not layers:
        raise RuntimeError("the toolkit built no layers")
    elsewhere = sorted({layer["op"] for layer in layers if layer["place"] != "NPU"} - FREE_ON_CPU)
    if elsewhere:
        raise FallbackError(f"placed on the CPU: {', '.join(elsewhere)}")
    if job.compiled:
        toolkit.export_rknn(job.compiled)
    if job.measures:
        costs = list(COSTS.finditer(job.log()))
        job.report(**{name: sum(int(layer[name]) for layer in costs) for name in ("traffic_kb", "cycles")})
        return None
    job.accept()
    return simulator(toolkit, job)


def simulator(toolkit: Any, job: Job) -> Runner:
    if toolkit.init_runtime() != 0:
        raise RuntimeError("the simulator does not start")
    order = [port.name for port in onnx.load(job.model, load_external_data=False).graph.input]

    def run(inputs: Arrays) -> Any:
        arrays = [inputs[name] for name in order if name in inputs]
        return toolkit.inference(arrays, data_format=["nchw"] * len(arrays))

    return run
