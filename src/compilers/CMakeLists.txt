find_package(nlohmann_json CONFIG REQUIRED)
onnxfit_module(compilers USES target verify LINKS nlohmann_json::nlohmann_json)

file(GLOB workers CONFIGURE_DEPENDS workers/*.py)
onnxfit_embed(compilers compiler_files ${workers} ${CMAKE_CURRENT_SOURCE_DIR}/vendor_errors.toml)

if(ONNXFIT_TESTS)
  find_program(PYTHON_WITH_NUMPY python3 REQUIRED)
  target_compile_definitions(compilers_test PRIVATE PYTHON="${PYTHON_WITH_NUMPY}")
endif()
