"""For workers whose compiler is an execution provider of ONNX Runtime, which is made to take the whole graph."""

from __future__ import annotations

import re
from typing import Any

import onnxruntime as ort
from job import FallbackError, Job


def load_whole(job: Job, options: Any, providers: Any = None) -> Any:
    ort.disable_telemetry_events()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    try:
        return ort.InferenceSession(job.model, options, providers, enable_fallback=False)
    except Exception as error:
        if "fallback to CPU EP" not in str(error):
            raise
        operators = sorted(set(re.findall(r", type: (\w+)", job.log())))
        raise FallbackError(f"left to the CPU provider: {', '.join(operators)}".rstrip(": ")) from error
