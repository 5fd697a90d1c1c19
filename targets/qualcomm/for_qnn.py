"""Qualcomm's HTP compiler, through ONNX Runtime's QNN provider."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import onnxruntime as ort
from job import Arrays, Job, Runner, UnavailableError, conclude
from ort_provider import load_whole

# Qualcomm's number for one chip of each architecture. The compiler goes by the chip.
SOC_MODELS = {"68": "35", "69": "36", "73": "43", "75": "57", "79": "69", "81": "87"}


def report_schedule(job: Job) -> None:
    """The bytes that the compiler's schedule reads. Its cycles are those of the emulator, so they say nothing."""
    schedule = "".join(path.read_text(errors="replace") for path in Path().glob("*_schematic.bin"))

    def total(key: str) -> int:
        return sum(int(count) for count in re.findall(rf'"{key}": (\d+)', schedule))

    job.report(vtcm_read_bytes=total("vtcm_read"), ddr_read_bytes=total("dram_read"))


def compile_for_htp(job: Job) -> Runner | None:
    """On a PC, the backend emulates the chip that it has compiled for."""
    import onnxruntime_qnn as qnn

    ort.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    devices = [device for device in ort.get_ep_devices() if device.ep_name == qnn.EP_NAME]
    if not devices:
        raise UnavailableError("the QNN provider does not start")
    chip = {"soc_model": SOC_MODELS[job.options["htp_arch"]], **job.options, "enable_htp_fp16_precision": "1"}
    if job.measures:
        chip.update(profiling_level="optrace", profiling_file_path="profile.csv")
    options = ort.SessionOptions()
    options.add_provider_for_devices(devices, {"backend_path": qnn.get_qnn_htp_path(), **chip})
    if job.compiled:
        for key, value in {
            "enable": "1",
            "embed_mode": "1",
            "file_path": job.compiled,
        }.items():
            options.add_session_config_entry(f"ep.context_{key}", value)
    session = load_whole(job, options)
    if job.measures:
        report_schedule(job)
        return None
    job.accept()

    def run(inputs: Arrays) -> Any:
        try:
            return session.run(job.outputs, inputs)
        except Exception as error:
            # The provider checks this itself, so it is no fault of the emulator.
            if "data size does not match" in str(error):
                conclude("refused", str(error))
            raise

    return run
