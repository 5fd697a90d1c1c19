"""TensorRT for RTX, which builds an engine with no GPU attached."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt_rtx as trt
from job import FallbackError, Job


def profile_for(job: Job, builder: Any, network: Any) -> Any:
    """Spans the sizes of the job's inputs, and the values of those that decide a shape."""
    profile, input_sets = builder.create_optimization_profile(), job.inputs()
    for position in range(network.num_inputs):
        port = network.get_input(position)
        if port.is_shape_tensor:
            seen, set_range = (
                [inputs[port.name].ravel() for inputs in input_sets],
                profile.set_shape_input,
            )
        elif -1 in port.shape:
            seen, set_range = (
                [inputs[port.name].shape for inputs in input_sets],
                profile.set_shape,
            )
        else:
            continue
        set_range(
            port.name,
            *(np.array(each).tolist() for each in (np.min(seen, 0), seen[0], np.max(seen, 0))),
        )
    return profile


def build_engine(job: Job) -> None:
    logger = trt.Logger(trt.Logger.WARNING)
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(job.model):
        raise RuntimeError("; ".join(str(parser.get_error(number)) for number in range(parser.num_errors)))

    config = builder.create_builder_config()
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM89, 0)
    config.add_optimization_profile(profile_for(job, builder, network))
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise RuntimeError("; ".join(re.findall(r"\[E\] (.*)", job.log())) or "the builder gave no engine")
    guessed = re.search(r"not able to infer kOPT value\(s\) for tensor (.*)\. Using", job.log())
    if guessed:
        raise FallbackError(f"not able to infer kOPT value(s) for tensor {guessed[1]}, which decides a shape")
    if job.compiled:
        Path(job.compiled).write_bytes(engine)
