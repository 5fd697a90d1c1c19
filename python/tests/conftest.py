"""These tests run against the installed wheel; `./dev test python` builds and installs it."""

import json
import shutil
import subprocess
from pathlib import Path

import jsonschema
import numpy as np
import onnxruntime
import pytest

ROOT = Path(__file__).resolve().parents[2]


def pytest_addoption(parser):
    parser.addoption("--update-docs", action="store_true")


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    """Each test runs in an empty folder with a copy of examples/."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")


@pytest.fixture
def image():
    return dict(np.load("examples/image.npz"))


def run_in_onnxruntime(model, inputs):
    session = onnxruntime.InferenceSession(model.SerializeToString() if hasattr(model, "graph") else model)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs)))


def assert_same(outputs, expected):
    assert list(outputs) == list(expected)
    for name, array in expected.items():
        np.testing.assert_allclose(outputs[name], array, rtol=1e-4, atol=1e-5, strict=True)


def report(*words):
    """What the command prints with --json, held against the published schema."""
    printed = json.loads(subprocess.run(["onnxfit", *words, "--json"], capture_output=True).stdout)
    jsonschema.validate(printed, json.loads((ROOT / "docs/reference/report.schema.json").read_text()))
    return printed
