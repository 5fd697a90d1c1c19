# The wheel's build. It goes through ./dev, which brings its own toolchain and reuses build/ where there is one.
cmake_minimum_required(VERSION 3.15)
project(onnxfit_wheel LANGUAGES NONE)

set(MACHINE x86_64 CACHE STRING "The processor that the command is for")
find_package(Python REQUIRED COMPONENTS Interpreter)
add_custom_target(
  command ALL
  COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/../dev install --command-only --machine ${MACHINE}
          ${PROJECT_BINARY_DIR}/native
  USES_TERMINAL VERBATIM)
install(DIRECTORY ${PROJECT_BINARY_DIR}/native DESTINATION onnxfit USE_SOURCE_PERMISSIONS)
