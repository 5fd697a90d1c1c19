onnxfit_module(commands USES partition diagnose LINKS nlohmann_json::nlohmann_json)
