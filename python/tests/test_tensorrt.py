"""Drives the worker for TensorRT 8 and 10 with a mock of their API, whose GPU is ONNX Runtime and the host's memory."""

import sys
from pathlib import Path

import onnx
import pytest
from conftest import report

MODEL = """<ir_version: 8, opset_import: ["" : 17]>
g (float[n,3] x) => (float[n,3] y, int64[2,m] places) { y = Relu(x)  places = NonZero(y) }"""

DRIVER = """
import ctypes

class Driver:
    blocks = []
    def cuMemAlloc_v2(self, address, size):
        self.blocks.append(ctypes.create_string_buffer(size.value))
        address._obj.value = ctypes.addressof(self.blocks[-1])
        return 0
    def cuMemcpyHtoD_v2(self, to, source, size):
        ctypes.memmove(to.value, source.value, size.value)
        return 0
    cuMemcpyDtoH_v2 = cuMemcpyHtoD_v2
    def __getattr__(self, name):
        return lambda *arguments: 0

load = ctypes.CDLL
ctypes.CDLL = lambda name, *rest, **more: Driver() if name == "libcuda.so.1" else load(name, *rest, **more)
"""

TENSORRT = """
import ctypes
from unittest.mock import MagicMock
import numpy as np, onnxruntime

__version__, ERROR = {version!r}, {error}
Logger = init_libnvinfer_plugins = MagicMock()
NetworkDefinitionCreationFlag = BuilderFlag = LayerType = TensorLocation = MagicMock()
IOutputAllocator, nptype = object, np.dtype
TYPES = dict(x="float32", y="float32", places="int32" if __version__[0] == "8" else "int64")

def Builder(logger):
    builder = MagicMock(build_serialized_network=lambda network, config: network.plan)
    builder.create_network.return_value = MagicMock(num_inputs=0, num_layers=0)
    return builder

def OnnxParser(network, logger):
    return MagicMock(parse_from_file=lambda path: setattr(network, "plan", open(path, "rb").read()) or True)

class Runtime:
    num_io_tensors = 3
    def __init__(self, logger):
        self.addresses, self.shapes = dict(), dict(x=(-1, 3), places=(2, -1))
    def deserialize_cuda_engine(self, plan):
        self.session = onnxruntime.InferenceSession(plan)
        return self
    def create_execution_context(self): return self
    def get_tensor_name(self, position): return list(TYPES)[position]
    def get_tensor_dtype(self, name): return TYPES[name]
    def get_tensor_location(self, name): return "device"
    def get_tensor_shape(self, name): return self.shapes["x" if name == "y" else name]
    def set_input_shape(self, name, shape): self.shapes[name] = shape
    def set_tensor_address(self, name, address): self.addresses[name] = address
    def set_output_allocator(self, name, allocator): self.allocator = allocator
    def execute_async_v3(self, stream):
        x = np.frombuffer(ctypes.string_at(self.addresses["x"], 12 * self.shapes["x"][0]), "float32")
        y, places = self.session.run(None, dict(x=x.reshape(-1, 3)))
        places = places.astype(TYPES["places"])
        ctypes.memmove(self.addresses["y"], (y + ERROR).tobytes(), y.nbytes)
        address = self.allocator.reallocate_output("places", 0, places.nbytes, 256)
        ctypes.memmove(address, places.tobytes(), places.nbytes)
        self.allocator.notify_shape("places", places.shape)
        return True
"""


@pytest.fixture
def checked(monkeypatch):
    def check(target, version, error=0, has_gpu=True):
        Path("mocks").mkdir()
        Path("mocks/tensorrt.py").write_text(TENSORRT.format(version=version, error=error))
        Path("mocks/sitecustomize.py").write_text(
            DRIVER if has_gpu else DRIVER.replace("arguments: 0", "arguments: 100")
        )
        monkeypatch.setenv("PYTHONPATH", str(Path("mocks").absolute()))
        onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
        return report("check", "model.onnx", "-t", target, "--compiler", sys.executable)

    return check


@pytest.mark.parametrize(("target", "version"), [("tensorrt-8.5", "8.5.2.2"), ("tensorrt-10", "10.3.0")])
def test_an_engine_is_run_and_compared(checked, target, version):
    answer = checked(target, version)["confirmation"]
    assert (answer["verdict"], answer["input_sets"]) == ("accepted", 3)


def test_other_results_are_a_no(checked):
    assert checked("tensorrt-10", "10.3.0", error=1)["confirmation"]["verdict"] == "miscomputed"


def test_a_missing_gpu_is_an_error_and_no_refusal(checked):
    assert "needs an NVIDIA GPU" in checked("tensorrt-10", "10.3.0", has_gpu=False)["message"]


def test_a_release_before_the_api_is_an_error(checked):
    assert "8.5 or later" in checked("tensorrt-8.5", "8.2.1")["message"]
