"""Quantizes each model with onnxfit, ONNX Runtime and AIMET, and prints accuracy and cost as a table."""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from harness import BUILD, HERE, ONNXFIT, install_peers, machine, measure
from table import shape_flags

TIME_LIMIT = 900


def cell(command: list[str | Path], helper: list[str | Path], model: Path, output: Path) -> str:
    run = measure(command, TIME_LIMIT)
    if run.failure:
        return run.failure
    snr = json.loads(subprocess.run([*helper, "snr", model, output], check=True, stdout=subprocess.PIPE).stdout)
    return f"{snr:.1f} dB, {run.cpu_seconds:.0f} s, {run.megabytes:,.0f} MB, {output.stat().st_size / 1e6:.1f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev quantization", description=__doc__)
    parser.add_argument("folder", type=Path, help="of NAME.onnx, NAME.inputs/calibration/*.npz and NAME.inputs/*.npz")
    parser.add_argument("--bits", type=int, nargs="+", default=[8, 16])
    parser.add_argument("--peers", type=Path, default=BUILD / "bench" / "peers", help="a Python environment with onnx")
    options = parser.parse_args()
    # AIMET brings PyTorch, which ONNX Runtime's quantizer would import if it saw it.
    aimet = options.peers.with_name("aimet")
    install_peers(options.peers)
    install_peers(aimet, {"aimet_onnx": "aimet-onnx==2.42.0"})
    helper: list[str | Path] = [options.peers / "bin/python", HERE / "quantizers.py"]
    print(f"On {machine()}: SNR, CPU time, peak memory and file size.\n")
    print("| Model | Bits | onnxfit | ONNX Runtime | AIMET |\n|---|--:|--:|--:|--:|")
    for bits in options.bits:
        for model in sorted(options.folder.glob("*.onnx")):
            with tempfile.TemporaryDirectory() as folder:
                output, samples = Path(folder, "quantized.onnx"), model.with_suffix(".inputs") / "calibration"
                flags = ["-t", "qnn-htp", f"--output={output}", f"--inputs={samples}", f"--bits={bits}"]
                commands: list[list[str | Path]] = [
                    [ONNXFIT, "quantize", model, *flags, *shape_flags(model)],
                    [*helper, "onnxruntime", model, output, str(bits)],
                    [aimet / "bin/python", HERE / "quantizers.py", "aimet", model, output, str(bits)],
                ]
                cells = [cell(command, helper, model, output) for command in commands]
            print(f"| {model.stem} | {bits} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
