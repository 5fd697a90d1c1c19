"""OpenVINO has no switch for its telemetry, but it does without this package if the import fails."""

raise ImportError("onnxfit turns telemetry off")
