# Everything that building, testing and linting need. ./dev installs it on first use.
name: onnxfit
channels:
  - conda-forge
dependencies:
  # Build. One Clang serves the build, clang-tidy, the sanitizers and libFuzzer.
  - cxx-compiler
  - clangxx 22.*
  - clang-tools 22.*
  - compiler-rt 22.*
  - cmake
  - ninja
  - ccache
  - mold
  - patchelf
  # Libraries
  - libonnx 1.22.*
  - onnxruntime-cpp 1.24.* *cpu
  - cli11
  - fmt
  - inja
  - libjpeg-turbo
  - libpng
  - libzip
  - mimalloc
  - nlohmann_json
  - reproc
  - tomlplusplus
  - zlib
  # Tests and lint
  - gtest
  - python 3.12.*
  - pip
  - mypy
  - numpy
  - pytest
  - ruff
  # The reference runtime. Its makers' wheel is newer than onnxruntime-cpp above, which supplies only the headers.
  - pip:
      - onnxruntime==1.32.*
