# These programs run on the emulated GPU; see emulator.h. Some are the CPU's tests, linked again.
find_program(PTXAS ptxas HINTS /usr/local/cuda/bin)

add_library(dimguard_emulator OBJECT emulator.c mock_driver.c retarget.c wrappers.c)
target_link_libraries(dimguard_emulator PUBLIC dimguard_testing)
target_compile_definitions(dimguard_emulator PUBLIC PTXAS="${PTXAS}")
target_link_options(dimguard_emulator INTERFACE
                    LINKER:--wrap=dlopen,--wrap=llvm_compile,--wrap=codegen_session_new)

function(add_gpu_test name source)
  add_executable(test_gpu_${name} ${source})
  target_link_libraries(test_gpu_${name} PRIVATE dimguard_emulator)
  set_target_properties(test_gpu_${name} PROPERTIES ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY ..)
  add_test(NAME gpu_${name} COMMAND test_gpu_${name})
  set_tests_properties(gpu_${name} PROPERTIES TIMEOUT 600)
endfunction()

add_gpu_test(custom test_custom.c)
add_gpu_test(devices test_devices.c)
add_gpu_test(primitives ../codegen/test_primitives.c)
add_gpu_test(random ../codegen/test_random.c)
add_gpu_test(convolutions ../codegen/test_random_convolutions.c)
add_gpu_test(threefry ../codegen/test_threefry.c)
add_gpu_test(regions ../codegen/test_regions.c)
add_gpu_test(samples ../frontend/ops/test_compiled.c)
add_gpu_test(recompiles ../jit/test_recompiles.c)
add_gpu_test(unbacked ../jit/test_unbacked.c)
add_gpu_test(kernels test_kernels.c)
add_gpu_test(runtime test_runtime.c)
# The longest start first.
set_tests_properties(gpu_samples PROPERTIES COST 100)
