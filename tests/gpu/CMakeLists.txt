# These programs run on the emulated GPU; see gpu.h. Some are the CPU's tests, linked again.
find_program(PTXAS ptxas HINTS /usr/local/cuda/bin)

# With its folder in LD_LIBRARY_PATH, any program finds it as the driver. It checks its own
# accesses, and is too slow unless it is optimised.
file(GLOB emulator_sources CONFIGURE_DEPENDS emulator/*.c)
add_library(dimguard_emulator SHARED ${emulator_sources})
target_include_directories(dimguard_emulator PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(dimguard_emulator PRIVATE -O3 -ffp-contract=off -fno-sanitize=all)
target_link_libraries(dimguard_emulator PRIVATE m)
set_target_properties(dimguard_emulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY emulator)
add_custom_command(TARGET dimguard_emulator POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
                   $<TARGET_FILE_NAME:dimguard_emulator> emulator/libcuda.so.1)

add_library(dimguard_gpu_testing OBJECT wrappers.c)
target_link_libraries(dimguard_gpu_testing PUBLIC dimguard_testing dimguard_emulator)
target_compile_definitions(dimguard_gpu_testing PUBLIC PTXAS="${PTXAS}")
target_link_options(dimguard_gpu_testing INTERFACE LINKER:--wrap=dlopen,--wrap=codegen_session_new)

function(add_gpu_test name source)
  add_executable(test_gpu_${name} ${source})
  target_link_libraries(test_gpu_${name} PRIVATE dimguard_gpu_testing)
  set_target_properties(test_gpu_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ..)
  add_test(NAME gpu_${name} COMMAND test_gpu_${name})
  set_tests_properties(gpu_${name} PROPERTIES TIMEOUT 600)
endfunction()

add_gpu_test(custom test_custom.c)
add_gpu_test(devices test_devices.c)
add_gpu_test(primitives ../codegen/test_primitives.c)
add_gpu_test(random ../codegen/test_random.c)
add_gpu_test(convolutions ../codegen/test_random_convolutions.c)
add_gpu_test(reductions ../codegen/test_reductions.c)
add_gpu_test(threefry ../codegen/test_threefry.c)
add_gpu_test(regions ../codegen/test_regions.c)
add_gpu_test(samples ../frontend/ops/test_compiled.c)
add_gpu_test(recompiles ../jit/test_recompiles.c)
add_gpu_test(unbacked ../jit/test_unbacked.c)
add_gpu_test(kernels test_kernels.c)
add_gpu_test(runtime test_runtime.c)
compiles_many(gpu_samples 100)
foreach(name convolutions kernels primitives random recompiles)
  compiles_many(gpu_${name} 50)
endforeach()
# Every op, the long reductions and the random graphs again, which the everyday tests run on the CPU.
set_tests_properties(gpu_random gpu_reductions gpu_samples PROPERTIES LABELS slow)
