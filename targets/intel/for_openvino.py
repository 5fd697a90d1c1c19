"""OpenVINO: its CPU plugin in three generations of the API, and its MYRIAD plugin with no device attached."""

from __future__ import annotations

import ctypes
import json
import os
import re
import struct
import subprocess
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path
from typing import Any

from job import Arrays, Job, Runner, UnavailableError


def cpu_2021(job: Job) -> Runner:
    from openvino.inference_engine import IECore

    core = IECore()
    network = core.read_network(job.model)
    loaded = core.load_network(network, "CPU", {"ENFORCE_BF16": "NO"})

    def run(inputs: Arrays) -> list[Any]:
        # This API has no scalars, and may know an output by the name of its layer.
        shapes = {name: port.input_data.shape or [1] for name, port in network.input_info.items()}
        results = loaded.infer({name: inputs[name].reshape(shape) for name, shape in shapes.items()})
        layers = [name if name in results else network.get_ov_name_for_tensor(name) for name in job.outputs]
        return [results[layer] for layer in layers]

    return run


def runner_of(compiled: Any) -> Runner:
    # An input that nothing reads is gone.
    names = set().union(*(port.get_names() for port in compiled.inputs))
    return lambda inputs: list(compiled.infer_new_request({n: inputs[n] for n in names if n in inputs}).values())


def cpu_2022(job: Job) -> Runner:
    from openvino.runtime import Core

    core = Core()
    return runner_of(core.compile_model(core.read_model(job.model), "CPU", {"ENFORCE_BF16": "NO"}))


def cpu(job: Job) -> Runner:
    import openvino

    return runner_of(openvino.Core().compile_model(job.model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}))


def myriad_settings(options: dict[str, str]) -> dict[str, str]:
    """The plugin wants a number of CMX slices with that of SHAVEs, and shares both out among its streams."""
    if "shaves" not in options:
        return {}
    return {
        "MYRIAD_NUMBER_OF_SHAVES": options["shaves"],
        "MYRIAD_NUMBER_OF_CMX_SLICES": options["shaves"],
        "MYRIAD_THROUGHPUT_STREAMS": "1",
    }


def report_blob(job: Job, blob: bytes) -> None:
    """The plugin's header is a row of 32-bit numbers, after an ELF header of 52 bytes."""
    header = struct.unpack_from("<11I", blob, 52)
    job.report(stages=header[6], scratch_bytes=header[10])


def myriad_2021(job: Job) -> Runner | None:
    from openvino.inference_engine import IECore

    core = IECore()
    # Python gets no compiled network without a device, but the cache does: a line of XML, then the blob.
    if job.compiled or job.measures:
        core.set_config({"CACHE_DIR": "cache"}, "")
    network = core.read_network(job.model)
    for output in network.outputs.values():
        if "output_type" in job.options and output.precision in ("FP32", "FP16"):
            output.precision = job.options["output_type"].upper()
    try:
        core.load_network(network, "MYRIAD", {"VPU_MYRIAD_PLATFORM": "VPU_MYRIAD_2480", **myriad_settings(job.options)})
    except RuntimeError as error:
        if "libmyriadPlugin" in str(error):
            raise UnavailableError(str(error)) from error
        if "Can not create infer request" not in str(error):
            raise
    for cached in Path("cache").glob("*.blob"):
        blob = cached.read_bytes().partition(b"\n")[2]
        if job.measures:
            report_blob(job, blob)
            return None
        Path(job.compiled).write_bytes(blob)
    # The CPU plugin shares the device's importer, so it shows what that misreads.
    job.accept()
    return cpu_2021(job)


def myriad_2021_after_optimizer(job: Job) -> Runner | None:
    import model_optimizer

    model_optimizer.convert(job.model, "optimized")
    if not Path("optimized.xml").exists():
        # An internal error comes as a page of boilerplate, in which only the first exception says anything.
        exceptions = re.findall(r"^\w*(?:Error|Exception)\b.*", job.log(), re.MULTILINE)
        reasons = exceptions[:1] or re.findall(r"\[ ERROR \] +(.*)", job.log())
        raise RuntimeError("Model Optimizer: " + " ".join(reasons))
    return myriad_2021(replace(job, model="optimized.xml"))


class Setting(ctypes.Structure):
    """ie_config_t"""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("value", ctypes.c_char_p),
        ("next", ctypes.c_void_p),
    )


# How compile_through_c_api() ends.
COMPILED, NO_LIBRARY, NOT_IMPORTED, NOT_COMPILED = 0, 10, 11, 12


# precision_e
PRECISIONS = {"fp32": 10, "fp16": 11}


def set_float_outputs(api: Any, network: Any, precision: int) -> None:
    count, name, own = ctypes.c_size_t(), ctypes.c_char_p(), ctypes.c_int()
    api.ie_network_get_outputs_number(network, ctypes.byref(count))
    for position in range(count.value):
        api.ie_network_get_output_name(network, ctypes.c_size_t(position), ctypes.byref(name))
        api.ie_network_get_output_precision(network, name, ctypes.byref(own))
        if own.value in PRECISIONS.values():
            api.ie_network_set_output_precision(network, name, precision)


def compile_through_c_api(model: str, blob: str, options: dict[str, str]) -> int:
    libraries = c_api_folder()
    try:
        api = ctypes.CDLL(str(libraries / "libopenvino_c.so"))
        ctypes.CDLL(str(libraries / "libopenvino_intel_myriad_plugin.so"))
    except OSError as error:
        print(error)
        return NO_LIBRARY
    core, network, compiled = (ctypes.c_void_p() for _ in range(3))
    if api.ie_core_create(os.fsencode(libraries / "plugins.xml"), ctypes.byref(core)):
        return NO_LIBRARY
    if api.ie_core_read_network(core, os.fsencode(model), None, ctypes.byref(network)):
        return NOT_IMPORTED
    if "output_type" in options:
        set_float_outputs(api, network, PRECISIONS[options["output_type"]])
    chain = [Setting(b"MYRIAD_ENABLE_MX_BOOT", b"NO", None)]
    for key, value in myriad_settings(options).items():
        chain.append(Setting(key.encode(), value.encode(), ctypes.addressof(chain[-1])))
    if api.ie_core_load_network(core, network, b"MYRIAD", ctypes.byref(chain[-1]), ctypes.byref(compiled)):
        return NOT_COMPILED
    if blob:
        api.ie_core_export_network(compiled, os.fsencode(blob))
    return COMPILED


def c_api_folder() -> Path:
    """The only wheel with the MYRIAD plugin of 2022 is ONNX Runtime's."""
    return Path(sysconfig.get_paths()["purelib"], "onnxruntime", "capi")


def myriad_2022(job: Job) -> Runner | None:
    # That wheel's libraries and those of the openvino wheel have the same names and cannot share a process.
    search_path = os.pathsep.join([str(c_api_folder()), os.environ.get("LD_LIBRARY_PATH", "")]).rstrip(os.pathsep)
    blob = "measured.blob" if job.measures else job.compiled
    command = [sys.executable, "-B", __file__, job.model, blob, json.dumps(job.options)]
    variables = {**os.environ, "LD_LIBRARY_PATH": search_path, "PYTHONPATH": os.pathsep.join(sys.path)}
    status = subprocess.run(command, env=variables, check=False).returncode
    if status < 0:
        os.kill(os.getpid(), -status)
    if status == NOT_IMPORTED:
        raise RuntimeError(import_error_2022(job))
    if status == NOT_COMPILED:
        raise RuntimeError("the MYRIAD plugin does not compile it, and its C interface gives no reason")
    if status != COMPILED:
        raise UnavailableError(job.log())
    if job.measures:
        report_blob(job, Path(blob).read_bytes())
        return None
    job.accept()
    return cpu_2022(job)


def import_error_2022(job: Job) -> str:
    try:
        from openvino.runtime import Core

        Core().read_model(job.model)
    except ImportError:
        pass
    except RuntimeError as error:
        return str(error)
    return "the importer does not read it"


if __name__ == "__main__":
    ending = compile_through_c_api(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
    sys.stdout.flush()
    os._exit(ending)
