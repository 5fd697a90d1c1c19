"""GPU memory through NVIDIA's driver, which every machine with TensorRT has. It is freed when the process ends."""

from __future__ import annotations

from ctypes import CDLL, byref, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np
from job import UnavailableError


class Gpu:
    def __init__(self) -> None:
        context = c_void_p()
        try:
            self.driver = CDLL("libcuda.so.1")
            self.call("cuInit", 0)
            self.call("cuDevicePrimaryCtxRetain", byref(context), 0)
            self.call("cuCtxSetCurrent", context)
        except (OSError, RuntimeError) as error:
            raise UnavailableError(f"TensorRT needs an NVIDIA GPU, and none can be opened: {error}") from error

    def call(self, function: str, *arguments: Any) -> None:
        status = getattr(self.driver, function)(*arguments)
        if status != 0:
            raise RuntimeError(f"{function} ended with CUDA error {status}")

    def allocate(self, size: int) -> int:
        address = c_uint64()
        # Even an empty tensor needs an address.
        self.call("cuMemAlloc_v2", byref(address), c_size_t(max(size, 1)))
        return address.value

    def copy_of(self, array: Any) -> int:
        address = self.allocate(array.nbytes)
        self.call("cuMemcpyHtoD_v2", c_uint64(address), c_void_p(array.ctypes.data), c_size_t(array.nbytes))
        return address

    def read(self, address: int, shape: tuple[int, ...], kind: Any) -> Any:
        array = np.empty(shape, kind)
        self.call("cuCtxSynchronize")
        self.call("cuMemcpyDtoH_v2", c_void_p(array.ctypes.data), c_uint64(address), c_size_t(array.nbytes))
        return array
