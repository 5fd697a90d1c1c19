onnxfit_module(report USES commands)
