# Every module uses `support`, so its flags reach them all. The programs that include protobuf stay plain, since its
# headers change their layout under AddressSanitizer.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
foreach(target support precompiled_standard precompiled_graph precompiled_rewrite precompiled_test)
  target_compile_options(${target} PUBLIC ${sanitizers} -fsanitize=fuzzer-no-link -gline-tables-only)
endforeach()
target_link_options(support PUBLIC ${sanitizers})

foreach(reader model npz arguments target)
  add_executable(fuzz_${reader} ${reader}.cpp)
  target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
endforeach()
target_link_libraries(fuzz_model PRIVATE io)
target_link_libraries(fuzz_npz PRIVATE io)
target_link_libraries(fuzz_arguments PRIVATE driver)
target_link_libraries(fuzz_target PRIVATE target)

add_executable(fuzz_seeds seeds.cpp)
target_link_libraries(fuzz_seeds PRIVATE io)
