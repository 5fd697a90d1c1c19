"""conda_install.py PREFIX CACHE PLATFORM PACKAGE...: makes a conda-forge environment with py-rattler."""

from __future__ import annotations

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def create(prefix: Path, cache: Path, platform: str, packages: list[str]) -> None:
    gateway = rattler.Gateway(cache_dir=cache / "channels")
    machine = rattler.VirtualPackage.detect()
    subdirs = [platform, "noarch"]
    records = await rattler.solve(["conda-forge"], packages, gateway, subdirs, virtual_packages=machine)
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    try:
        asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], sys.argv[4:]))
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
    os._exit(0)  # py-rattler's threads can crash an orderly shutdown
