"""Installs one vendor's compiler in an environment of its own. Needs only Python 3.

Old toolkits need an old Python and system libraries, so the environment comes from conda-forge, through py-rattler.
That is first put into a small virtual environment, which then runs conda_install.py.
"""

from __future__ import annotations

import argparse
import fcntl
import shutil
import subprocess
import sys
from pathlib import Path

PIP_INSTALL = ["-m", "pip", "install", "--disable-pip-version-check", "--no-warn-script-location", "--no-input"]


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run(*command: str | Path) -> None:
    if subprocess.run([str(word) for word in command], check=False).returncode != 0:
        sys.exit(1)


def python_with_rattler(cache: Path) -> Path:
    folder = cache / "installer"
    python = folder / "bin" / "python"
    if (
        python.exists()
        and subprocess.run([python, "-c", "import rattler"], capture_output=True, check=False).returncode == 0
    ):
        return python
    say("Getting the installer, py-rattler")
    run(sys.executable, "-m", "venv", "--clear", folder)
    run(python, *PIP_INSTALL, "--quiet", "py-rattler")
    return python


def install(options: argparse.Namespace) -> None:
    options.prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(options.cache / "install.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        python = python_with_rattler(options.cache)
        options.mark.touch()
        shutil.rmtree(options.prefix, ignore_errors=True)
        say(f"Getting {' '.join(options.conda) or 'Python'} from conda-forge")
        script = Path(__file__).with_name("conda_install.py")
        run(python, "-I", script, options.prefix, options.cache, "linux-64", "pip", *options.conda)
        pip = [options.prefix / "bin" / "python", "-I", *PIP_INSTALL, "--root-user-action=ignore"]
        quiet = [] if sys.stderr.isatty() else ["--quiet"]
        for packages, extra in ((options.pip, []), (options.pip_no_deps, ["--no-deps"])):
            if packages:
                say(f"Getting {' '.join(packages)} from PyPI")
                run(*pip, *quiet, *extra, *packages)
        options.mark.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--prefix", "--mark", "--cache"):
        parser.add_argument(name, type=Path, required=True)
    for name in ("--conda", "--pip", "--pip-no-deps"):
        parser.add_argument(name, action="append", default=[], metavar="PACKAGE")
    options = parser.parse_args()
    try:
        options.cache.mkdir(parents=True, exist_ok=True)
        install(options)
    except OSError as error:
        sys.exit(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
