onnxfit_module(report USES commands LINKS nlohmann_json::nlohmann_json)
