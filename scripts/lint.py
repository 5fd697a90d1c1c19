"""Formatters, linters, and the rules on which module may know what."""

from __future__ import annotations

import json
import os
import re
import subprocess
from pathlib import Path

from scripts.build import BUILD, build
from scripts.environment import ROOT, call


def files(*patterns: str) -> list[str]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns]
    listed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()
    return [name for name in listed if (ROOT / name).exists()]


def check_layers() -> int:
    """A module may include only those that src/CMakeLists.txt lists before it."""
    order = re.findall(r"^(?:onnxfit_module|add_subdirectory)\((\w+)", (ROOT / "src/CMakeLists.txt").read_text(), re.M)
    faults = 0
    for name in files("src/*.cpp", "src/*.hpp"):
        above = order[order.index(Path(name).parts[1]) + 1 :]
        for included in re.findall(r'^#include "(\w+)/', (ROOT / name).read_text(), re.MULTILINE):
            if included in above and not Path(name).stem.endswith("_test"):
                print(f"{name}: includes {included}, which is not below it")
                faults += 1
    return faults


# Files outside src/ops and src/rules that may test an operator's name. The others ask for a trait or an interface.
MOST_FILES_NAMING_OPERATORS = 15
# Making a node takes a name and tests none; nor does a heading in a report.
MAKES_NODE = re.compile(
    r'\b(?:op|op_with_outputs|unary|binary|reduce|add|through|unique|entry)\((?:[\w.()]+, |\w+ \? "\w+" : )?"[\w.]+"'
    r'|node::op, "\w+"'
)
TESTS_NAME = re.compile(r'\b(?:is|produced_by)\("|\bop [!=]= "|\bop\.(?:starts_with|ends_with|contains|find)\("')


def check_operator_names() -> int:
    """Counts any mention of a defined operator in a string, and any test of a part of a name."""
    defined = {"Constant"}
    for name in files("src/ops/families/*.cpp"):
        for entry in re.findall(r'(?:\.name =|_op<[^(]*\(|_form\()\s*((?:"[\w. ]+"\s*)+)', (ROOT / name).read_text()):
            defined.update(entry.replace('"', "").split())
    naming = []
    for name in files("src/*.cpp", "src/*.hpp"):
        if Path(name).parts[1] in ("ops", "rules") or Path(name).stem.endswith("_test"):
            continue
        code = MAKES_NODE.sub("", re.sub(r"//.*", "", (ROOT / name).read_text()))
        if TESTS_NAME.search(code) or defined.intersection(re.findall(r'"([\w.]+)"', code)):
            naming.append(name)
    if len(naming) <= MOST_FILES_NAMING_OPERATORS:
        return 0
    print(f"{len(naming)} files test an operator's name, and at most {MOST_FILES_NAMING_OPERATORS} may:")
    print(*naming, "Ask for a trait (src/ops/traits.hpp) or an interface instead.", sep="\n")
    return 1


def clang_tidy(paths: list[str]) -> int:
    build([])  # for the generated and precompiled headers
    compiled = {entry["file"] for entry in json.loads((BUILD / "compile_commands.json").read_text())}
    sources = [str(ROOT / name) for name in paths if str(ROOT / name) in compiled]
    patterns = [re.escape(source) + "$" for source in sources]
    jobs = str(os.cpu_count())
    return call("run-clang-tidy", "-p", BUILD, "-quiet", "-hide-progress", "-j", jobs, *patterns) if patterns else 0


def lint(mend: bool, only: list[str]) -> int:
    """`only` limits clang-tidy, which takes minutes on the whole tree."""
    cpp = files("*.cpp", "*.hpp")
    statuses = [
        call("clang-format", *(["-i"] if mend else ["--dry-run", "--Werror"]), *cpp),
        call("ruff", "format", "--quiet", *([] if mend else ["--diff"])),
        call("ruff", "check", "--quiet", *(["--fix"] if mend else [])),
        call("mypy", "--no-error-summary", *[name for name in files("*.py") if "test" not in name]),
        check_layers(),
        check_operator_names(),
        clang_tidy(only or cpp),
    ]
    return int(any(statuses))
