"""Model Optimizer of OpenVINO 2021.4, in this process.

Its own command starts six more Pythons, to find the Inference Engine and to run the last transformations, and that
takes most of the time for a small model. Importing this module loads all that a conversion needs, once.
"""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import openvino.inference_engine  # noqa: F401
from mo import main
from mo.back.offline_transformations import apply_offline_transformations
from mo.front.onnx.register_custom_ops import get_front_classes
from mo.utils import import_extensions
from mo.utils.cli_parser import get_all_cli_parser
from mo.utils.logger import init_logger


def transform(command: list[str], **_: Any) -> SimpleNamespace:
    """Stands for the Python that runs the last transformations. Model Optimizer outlives a crash in those."""
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        with suppress(Exception):
            apply_offline_transformations(command[command.index("--input_model") + 1], "onnx", [])
            os._exit(0)
        os._exit(1)
    return SimpleNamespace(returncode=os.waitpid(child, 0)[1])


def convert(model: str, name: str) -> None:
    """Writes NAME.xml and NAME.bin, or prints why not. A process may call this only once."""
    sys.argv = ["mo", "--input_model", model, "--model_name", name, "--output_dir", os.getcwd()]
    main.main(get_all_cli_parser(), None)


init_logger("ERROR", False)
import_extensions.load_dirs("onnx", [import_extensions.default_path()], get_front_classes)
import_extensions.load_dirs = lambda *_: None
main.find_ie_version = lambda **_: True
main.get_simplified_ie_version = lambda **_: "2021.4"
main.subprocess = SimpleNamespace(run=transform)
