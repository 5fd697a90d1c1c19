"""Tests what users install: the wheel in a new virtual environment, and the C++ package from another project."""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from scripts.build import BUILD, install
from scripts.environment import ROOT, call, must

TEST_PACKAGES = ["jsonschema", "onnx", "onnxruntime", "pytest"]
PIP_QUIETLY = ["--quiet", "--disable-pip-version-check"]


def build_wheel(folder: Path) -> Path:
    for old in folder.glob("onnxfit-*.whl"):
        old.unlink()
    must("python", "-m", "pip", "wheel", *PIP_QUIETLY, "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("onnxfit-*.whl"))


def test_wheel(pytest_arguments: Sequence[str]) -> int:
    wheel, programs = build_wheel(BUILD / "wheel"), BUILD / "venv" / "bin"
    if not (programs / "pytest").exists():
        must("python", "-m", "venv", "--clear", programs.parent)
        must(programs / "pip", "install", *PIP_QUIETLY, *TEST_PACKAGES)
    must(programs / "pip", "install", *PIP_QUIETLY, "--force-reinstall", "--no-deps", wheel)
    # Without the toolchain on the path, as on a user's machine.
    path = f"{programs}{os.pathsep}{os.environ.get('PATH', '')}"
    return call(programs / "pytest", "-q", "python/tests", *pytest_arguments, PATH=path)


def test_library() -> int:
    folder = BUILD / "library"
    shutil.rmtree(folder, ignore_errors=True)
    install(folder / "prefix", with_library=True)
    settings = ["-DCMAKE_CXX_COMPILER=clang++", f"-DCMAKE_PREFIX_PATH={folder / 'prefix'}", "--log-level=WARNING"]
    must("cmake", "-S", "examples/library", "-B", folder / "example", "-G", "Ninja", *settings)
    must("cmake", "--build", folder / "example")
    must(folder / "example" / "fit_a_model", "examples/recogniser.onnx", "myriad", folder / "fitted.onnx")
    return call(folder / "prefix" / "bin" / "onnxfit", "check", folder / "fitted.onnx", "-t", "myriad")
