# onnxfit_module(NAME [USES module...] [LINKS library...] [EXCEPT regex])
#
# Makes the folder src/NAME one static library, and its *_test.cpp files one test program, NAME_test.
# EXCEPT leaves out files that the folder's own CMakeLists.txt builds in another way.
function(onnxfit_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "EXCEPT" "USES;LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  if(module_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "${module_EXCEPT}")
  endif()
  set(tests ${sources})
  list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
  list(FILTER tests INCLUDE REGEX "_test\\.cpp$")
  if(NOT sources)
    add_library(${name} INTERFACE)
    target_link_libraries(${name} INTERFACE ${module_USES})
    return()
  endif()

  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name} PUBLIC ${module_USES} fmt::fmt PRIVATE ${module_LINKS})
  onnxfit_precompile(${name})

  if(ONNXFIT_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_link_libraries(${name}_test PRIVATE ${name} testing ${module_LINKS} GTest::gtest_main)
    set_target_properties(${name}_test PROPERTIES POSITION_INDEPENDENT_CODE OFF)
    target_compile_options(${name}_test PRIVATE -fPIC)
    add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endif()
endfunction()

function(onnxfit_precompile target)
  if(NOT ONNXFIT_PRECOMPILE)
    return()
  elseif(target STREQUAL "support")
    target_precompile_headers(support PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp)
  else()
    target_precompile_headers(${target} REUSE_FROM support)
  endif()
endfunction()

# onnxfit_embed(MODULE FUNCTION file...)
#
# Builds the text of the files into the module, behind the FUNCTION that its embedded.hpp declares.
function(onnxfit_embed module function)
  set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  add_custom_command(
    OUTPUT embedded.cpp
    COMMAND ${CMAKE_COMMAND} "-DFILES=${ARGN}" -DHEADER=${module}/embedded.hpp -DFUNCTION=${function}
            -DOUTPUT=embedded.cpp -P ${script}
    DEPENDS ${ARGN} ${script}
    VERBATIM)
  target_sources(${module} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
endfunction()
