find_package(nlohmann_json CONFIG REQUIRED)
onnxfit_module(diagnose USES pipeline compilers LINKS nlohmann_json::nlohmann_json)
onnxfit_embed(diagnose diagnose_files ${CMAKE_CURRENT_SOURCE_DIR}/probes.txt)
