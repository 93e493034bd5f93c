add_executable(eager eager.c)
target_link_libraries(eager PRIVATE dimguard_library)

# Always compiled, so that it cannot rot; linked only where ./dev fuzz has brought libFuzzer.
add_library(dimguard_fuzz_engine OBJECT engine.c)
target_link_libraries(dimguard_fuzz_engine PUBLIC dimguard_testing)
if(DIMGUARD_SANITIZE MATCHES fuzzer)
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE dimguard_fuzz_engine)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
