onnxfit_module(driver USES passes LINKS nlohmann_json::nlohmann_json)
onnxfit_embed(driver driver/diagnose diagnose_files ${CMAKE_CURRENT_SOURCE_DIR}/diagnose/probes.txt)
