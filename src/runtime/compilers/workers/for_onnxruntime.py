"""Execution providers of ONNX Runtime, each made to take the whole graph."""

from __future__ import annotations

import json
import re
from typing import Any

import onnxruntime as ort
from job import FallbackError, Job, Runner, UnavailableError


def load_whole(job: Job, options: Any, providers: Any = None) -> Any:
    ort.disable_telemetry_events()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    try:
        return ort.InferenceSession(job.model, options, providers, enable_fallback=False)
    except Exception as error:
        if "fallback to CPU EP" not in str(error):
            raise
        operators = sorted(set(re.findall(r", type: (\w+)", job.log())))
        raise FallbackError(f"left to the CPU provider: {', '.join(operators) or 'some nodes'}") from error


def openvino_provider(job: Job) -> Runner:
    name = "OpenVINOExecutionProvider"
    if name not in ort.get_available_providers():
        raise UnavailableError(f"this ONNX Runtime has no {name}")
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    in_float = json.dumps({"CPU": {"INFERENCE_PRECISION_HINT": "f32"}})
    session = load_whole(job, options, [(name, {"device_type": "CPU", "load_config": in_float})])
    return lambda inputs: session.run(job.outputs, inputs)


def qnn_provider(job: Job) -> None:
    """Compiles for the HTP v75 of a Snapdragon 8 Gen 3."""
    import onnxruntime_qnn as qnn

    ort.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    devices = [device for device in ort.get_ep_devices() if device.ep_name == qnn.EP_NAME]
    if not devices:
        raise UnavailableError("the QNN provider does not start")
    chip = {"htp_arch": "75", "soc_model": "57", "enable_htp_fp16_precision": "1"}
    options = ort.SessionOptions()
    options.add_provider_for_devices(devices, {"backend_path": qnn.get_qnn_htp_path(), **chip})
    if job.compiled:
        for key, value in {
            "enable": "1",
            "embed_mode": "1",
            "file_path": job.compiled,
        }.items():
            options.add_session_config_entry(f"ep.context_{key}", value)
    load_whole(job, options)
