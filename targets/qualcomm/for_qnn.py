"""Qualcomm's HTP compiler, through ONNX Runtime's QNN provider."""

from __future__ import annotations

from typing import Any

import onnxruntime as ort
from job import Arrays, Job, Runner, UnavailableError, conclude
from ort_provider import load_whole


def compile_for_htp(job: Job) -> Runner:
    """Compiles for the HTP v75 of a Snapdragon 8 Gen 3. On a PC, the backend then emulates that chip."""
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
    session = load_whole(job, options)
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
