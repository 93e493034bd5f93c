# This library is compiled for the CPU that builds it, so only ./dev bench builds it.
add_library(bench_machine MODULE EXCLUDE_FROM_ALL machine.c)
target_compile_options(bench_machine PRIVATE -O2 -march=native -ffp-contract=fast)
set_target_properties(bench_machine PROPERTIES C_VISIBILITY_PRESET default)
