"""Fits an ONNX model to a chip's compiler. A thin layer over the `onnxfit` command, which the package carries."""

from onnxfit._commands import check, fix, shapes, split, verify
from onnxfit._process import OnnxfitError, version
from onnxfit._runner import RowsOverflowed, Runner
from onnxfit._simplify import simplify
from onnxfit.results import (
    Cause,
    CheckResult,
    FixResult,
    InterfaceChange,
    ShapesResult,
    SplitResult,
    Stage,
    Verification,
)

__all__ = [
    "Cause",
    "CheckResult",
    "FixResult",
    "InterfaceChange",
    "OnnxfitError",
    "RowsOverflowed",
    "Runner",
    "ShapesResult",
    "SplitResult",
    "Stage",
    "Verification",
    "check",
    "fix",
    "shapes",
    "simplify",
    "split",
    "verify",
]


def __getattr__(name: str) -> str:
    if name == "__version__":
        return version()
    raise AttributeError(f"module 'onnxfit' has no attribute '{name}'")
