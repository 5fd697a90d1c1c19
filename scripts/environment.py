"""The compiler, libraries and tools of environment.yml, installed once into the user's cache folder."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from functools import lru_cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onnxfit" / "dev"


def packages(from_pip: bool = False) -> list[str]:
    """The file is two flat lists, which spares a YAML library before there is anywhere to install one."""
    conda, _, pip = (ROOT / "environment.yml").read_text().partition("dependencies:")[2].partition("- pip:")
    return [line.strip()[2:] for line in (pip if from_pip else conda).splitlines() if line.strip().startswith("- ")]


def install_rattler(folder: Path) -> None:
    """Debian's Python may lack either pip or venv, so both ways are tried."""
    install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--upgrade", "--target", str(folder)]
    if subprocess.run([sys.executable, *install, "py-rattler"], stderr=subprocess.DEVNULL).returncode == 0:
        return
    venv = CACHE / "pip"
    if subprocess.run([sys.executable, "-m", "venv", "--clear", venv]).returncode != 0:
        sys.exit("error: this Python has neither pip nor venv; install one of them (on Debian: python3-venv)")
    if subprocess.run([venv / "bin/python", *install, "py-rattler"]).returncode != 0:
        sys.exit("error: pip could not install py-rattler; check the network and run this again")


def create(folder: Path, wanted: list[str], platform: str = "linux-64") -> None:
    installer = CACHE / f"rattler-{sys.version_info.major}.{sys.version_info.minor}"
    if not (installer / "rattler").exists():
        install_rattler(installer)
    shutil.rmtree(folder, ignore_errors=True)
    script = ROOT / "targets/common/conda_install.py"
    command = [sys.executable, str(script), str(folder), str(CACHE), platform, *wanted]
    if subprocess.run(command, env={**os.environ, "PYTHONPATH": str(installer)}).returncode != 0:
        sys.exit("error: the toolchain could not be installed; check the network and the disk, and run this again")


def install_wheels(folder: Path) -> None:
    stamp, wheels = folder / "wheels.txt", packages(from_pip=True)
    if stamp.exists() and stamp.read_text().split() == wheels:
        return
    pip = [str(folder / "bin/python"), "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.run([*pip, "--no-deps", "--root-user-action=ignore", *wheels], stdout=sys.stderr).returncode != 0:
        sys.exit(f"error: pip could not install {' '.join(wheels)}; check the network and run this again")
    stamp.write_text("\n".join(wheels))


@lru_cache(maxsize=None)
def prefix() -> Path:
    """ONNXFIT_ENV names an environment that was made from environment.yml in another way."""
    if "ONNXFIT_ENV" in os.environ:
        return Path(os.environ["ONNXFIT_ENV"])
    folder = CACHE / ("env-" + hashlib.sha256("\n".join(packages()).encode()).hexdigest()[:12])
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            print(f"Installing the toolchain (about 3 GB, once) into {folder}", file=sys.stderr, flush=True)
            create(folder, packages())
            (folder / "complete").touch()
        install_wheels(folder)
    return folder.resolve()  # ccache tells compilers apart by their paths


def variables() -> dict[str, str]:
    # pip's isolated builds point these at packages of their own, which are for another Python.
    inherited = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "PYTHONHOME")}
    return {
        "CCACHE_DIR": str(CACHE / "ccache"),
        **inherited,
        "PATH": f"{prefix() / 'bin'}{os.pathsep}{os.environ.get('PATH', '')}",
        "CCACHE_DEPEND": "1",
        "CCACHE_SLOPPINESS": "pch_defines,time_macros,include_file_mtime,include_file_ctime",
    }


def call(*command: str | Path, **extra_variables: str) -> int:
    """Runs a tool of the environment in the project's folder."""
    return subprocess.run([str(word) for word in command], cwd=ROOT, env={**variables(), **extra_variables}).returncode


def must(*command: str | Path, **extra_variables: str) -> None:
    if status := call(*command, **extra_variables):
        sys.exit(status)
