find_package(tomlplusplus CONFIG REQUIRED)
onnxfit_module(target USES rewrite LINKS tomlplusplus::tomlplusplus)
onnxfit_embed(target target embedded_files ${CMAKE_CURRENT_SOURCE_DIR}/runtime_kernels.txt)

# The build folder is laid out like an installation. The link lets a change to a target take effect with no build.
set(share ${PROJECT_BINARY_DIR}/share/onnxfit)
file(MAKE_DIRECTORY ${share})
file(REAL_PATH ${share} share)
file(RELATIVE_PATH way_to_targets ${share} ${PROJECT_SOURCE_DIR}/targets)
file(CREATE_LINK ${way_to_targets} ${share}/targets SYMBOLIC)
