"""The build under AddressSanitizer and UndefinedBehaviorSanitizer, with its tests and its fuzzers."""

from __future__ import annotations

import os
from collections.abc import Sequence

from scripts import build
from scripts.environment import ROOT, call, must

FOLDER = build.BUILD / "sanitized"
OPTIONS = [
    "-DONNXFIT_SANITIZE=ON",
    "-DCMAKE_BUILD_TYPE=None",
    "-DCMAKE_CXX_FLAGS=-D_GLIBCXX_ASSERTIONS",
]
READERS = ["model", "npz", "arguments", "target"]


def test(module: str | None) -> int:
    build.build([f"{module}_test"] if module else [], FOLDER, OPTIONS)
    only = ["--tests-regex", f"^{module}$"] if module else []
    return call("ctest", "--test-dir", FOLDER, "--output-on-failure", "--parallel", str(os.cpu_count()), *only)


def fuzz(readers: Sequence[str], seconds: int) -> int:
    """The corpus grows from run to run. An input that fails is saved beside it."""
    build.build(["fuzz_seeds", *(f"fuzz_{reader}" for reader in readers)], FOLDER, OPTIONS)
    corpus = FOLDER / "corpus"
    must(FOLDER / "bin" / "fuzz_seeds", ROOT, corpus)
    flags = [f"-max_total_time={seconds}", "-timeout=10", "-max_len=8192", "-verbosity=0", "-print_final_stats=1"]
    statuses = [
        call(FOLDER / "bin" / f"fuzz_{reader}", corpus / reader, f"-artifact_prefix={corpus}/{reader}-", *flags)
        for reader in readers
    ]
    return int(any(statuses))
