"""Builds the wheels, and tests what users install: the wheel in a virtual environment, and the C++ package."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from scripts.build import BUILD, install
from scripts.environment import ROOT, call, must

PROGRAMS = BUILD / "venv" / "bin"
TOOLS = ["auditwheel", "jsonschema", "onnx", "onnxruntime", "pytest"]
PIP_QUIETLY = ["--quiet", "--disable-pip-version-check"]
#: conda-forge's Abseil needs the C++ library of that time.
NEWEST_GLIBC = 35


def install_tools() -> None:
    if not (PROGRAMS / "auditwheel").exists():
        must("python", "-m", "venv", PROGRAMS.parent)
        must(PROGRAMS / "pip", "install", *PIP_QUIETLY, *TOOLS)


def pip_wheel(*settings: str, **variables: str) -> Path:
    folder = BUILD / "wheel"
    shutil.rmtree(folder, ignore_errors=True)
    pip = ["python", "-m", "pip", "wheel", *PIP_QUIETLY, "--no-deps", "--wheel-dir", str(folder)]
    must(*pip, *settings, ROOT, **variables)
    return next(folder.glob("onnxfit-*.whl"))


def pure_wheel(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(pip_wheel("-Cwheel.cmake=false"), folder))


def manylinux_wheel(folder: Path, machine: str = "x86_64") -> Path:
    """auditwheel gives it the tag of the oldest system that has all that it needs."""
    install_tools()
    built = pip_wheel(f"-Ccmake.define.MACHINE={machine}", _PYTHON_HOST_PLATFORM=f"linux-{machine}")
    repaired = BUILD / "wheel" / "repaired"
    must(PROGRAMS / "auditwheel", "repair", "--only-plat", "--zip-compression-level=6", "--wheel-dir", repaired, built)
    wheel = next(repaired.glob("*.whl"))
    if int(wheel.stem.rpartition("manylinux_2_")[2].partition("_")[0]) > NEWEST_GLIBC:
        sys.exit(f"error: {wheel.name} needs a newer system than glibc 2.{NEWEST_GLIBC}; `auditwheel show` says why")
    folder.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(wheel, folder))


def test_wheel(pytest_arguments: Sequence[str]) -> int:
    wheel = manylinux_wheel(BUILD / "dist")
    must(PROGRAMS / "pip", "install", *PIP_QUIETLY, "--force-reinstall", "--no-deps", wheel)
    # Without the toolchain on the path, as on a user's machine.
    path = f"{PROGRAMS}{os.pathsep}{os.environ.get('PATH', '')}"
    return call(PROGRAMS / "pytest", "-q", "python/tests", *pytest_arguments, PATH=path)


def test_library() -> int:
    folder = BUILD / "library"
    shutil.rmtree(folder, ignore_errors=True)
    install(folder / "prefix", with_library=True)
    settings = ["-DCMAKE_CXX_COMPILER=clang++", f"-DCMAKE_PREFIX_PATH={folder / 'prefix'}", "--log-level=WARNING"]
    must("cmake", "-S", "examples/library", "-B", folder / "example", "-G", "Ninja", *settings)
    must("cmake", "--build", folder / "example")
    must(folder / "example" / "fit_a_model", "examples/recogniser.onnx", "myriad", folder / "fitted.onnx")
    return call(folder / "prefix" / "bin" / "onnxfit", "check", folder / "fitted.onnx", "-t", "myriad")
