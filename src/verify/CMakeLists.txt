onnxfit_module(verify USES analysis runtime)

if(ONNXFIT_TESTS)
  find_program(PYTHON_WITH_NUMPY python3 REQUIRED)
  target_compile_definitions(verify_test PRIVATE PYTHON="${PYTHON_WITH_NUMPY}")
endif()
