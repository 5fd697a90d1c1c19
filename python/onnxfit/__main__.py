"""`onnxfit` and `python -m onnxfit`: this process becomes the command."""

import os
import sys

from onnxfit._process import OnnxfitError, binary


def main() -> None:
    try:
        os.execv(binary(), ["onnxfit", *sys.argv[1:]])
    except OnnxfitError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
