onnxfit_module(commands USES partition diagnose)
