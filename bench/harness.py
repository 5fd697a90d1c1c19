"""What the benchmarks share: timing a process, and the Python environment that has onnx and the peers."""

from __future__ import annotations

import json
import os
import platform
import subprocess
import sys
import threading
import time
import venv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build"
ONNXFIT = BUILD / "bin" / "onnxfit"
PEERS = {"onnxsim": "onnxsim==0.8.1", "onnxslim": "onnxslim==0.1.98"}


@dataclass(frozen=True)
class Run:
    """What one process cost. `failure` is empty if it succeeded."""

    seconds: float
    cpu_seconds: float
    megabytes: float
    failure: str = ""
    nodes: int = 0
    file_bytes: int = 0


def measure(command: list[str | Path], limit: float) -> Run:
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        timer = threading.Timer(limit, process.kill)
        timer.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            timer.cancel()
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
    failure = "" if process.returncode == 0 else f"over {limit:.0f} s" if seconds >= limit else "failed"
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, failure)


def report(*words: str | Path) -> Any:
    return json.loads(subprocess.run([ONNXFIT, *words, "--json"], stdout=subprocess.PIPE, text=True).stdout)


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{os.cpu_count()} cores of {names[0] if names else platform.machine()}"


def install_peers(folder: Path, peers: dict[str, str] = PEERS) -> None:
    """`peers` gives the requirement for each package to import."""
    if all(any(folder.glob(f"lib/*/site-packages/{package}")) for package in peers):
        return
    print(f"installing {' and '.join(peers)} in {folder}", file=sys.stderr)
    venv.create(folder, with_pip=True)
    subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", "onnxruntime", *peers.values()], check=True)


def models_script(peers: Path, *arguments: str | Path) -> str:
    """All work with onnx is done in another process, since a child's peak memory starts at its parent's."""
    command = [peers / "bin/python", HERE / "models.py", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
