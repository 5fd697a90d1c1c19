onnxfit_module(cli USES report)
