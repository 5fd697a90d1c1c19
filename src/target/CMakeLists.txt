find_package(tomlplusplus CONFIG REQUIRED)
onnxfit_module(target USES rewrite LINKS tomlplusplus::tomlplusplus)

file(GLOB data_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/targets/*.toml)
list(APPEND data_files ${CMAKE_CURRENT_SOURCE_DIR}/runtime_kernels.txt)
onnxfit_embed(target target embedded_files ${data_files})
