onnxfit_module(diagnose USES pipeline compilers)
