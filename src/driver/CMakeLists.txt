onnxfit_module(driver USES passes LINKS nlohmann_json::nlohmann_json)
onnxfit_embed(driver driver/diagnose diagnose_files ${CMAKE_CURRENT_SOURCE_DIR}/diagnose/probes.txt)
set_source_files_properties(commands/own_target_test.cpp survey/costs_test.cpp
                            PROPERTIES COMPILE_DEFINITIONS PYTHON="${PYTHON_WITH_NUMPY}")
