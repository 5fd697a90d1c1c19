"""ONNX Runtime with its OpenVINO provider."""

from __future__ import annotations

import json

import onnxruntime as ort
from job import Job, Runner, UnavailableError
from ort_provider import load_whole


def load(job: Job) -> Runner:
    name = "OpenVINOExecutionProvider"
    if name not in ort.get_available_providers():
        raise UnavailableError(f"this ONNX Runtime has no {name}")
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    in_float = json.dumps({"CPU": {"INFERENCE_PRECISION_HINT": "f32"}})
    session = load_whole(job, options, [(name, {"device_type": "CPU", "load_config": in_float})])
    return lambda inputs: session.run(job.outputs, inputs)
