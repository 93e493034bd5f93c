pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Each FOLDER/test_NAME.c is a program and the test FOLDER_NAME. Other C files are shared helpers.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
set(helper_sources ${test_sources})
list(FILTER test_sources INCLUDE REGEX "/test_[^/]*$")
list(FILTER test_sources EXCLUDE REGEX "^gpu/")
list(FILTER helper_sources EXCLUDE REGEX "/test_[^/]*$|^compatibility/|^gpu/|^emulated/(bochs|runner)|^fuzz/(eager|engine)")

# Static, so that tests reach what the shared library hides.
add_library(dimguard_testing STATIC ${helper_sources} $<TARGET_OBJECTS:dimguard_runtime_objects>)
target_link_libraries(dimguard_testing PUBLIC dimguard_objects PkgConfig::CMOCKA)
# For support/allocations.h.
target_link_options(dimguard_testing INTERFACE
                    LINKER:--wrap=calloc,--wrap=posix_memalign,--wrap=memory_free
                    LINKER:--wrap=mmap,--wrap=munmap)
target_compile_definitions(dimguard_testing PUBLIC TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")

foreach(source IN LISTS test_sources)
  string(REGEX REPLACE "/test_(.*)\\.c$" "_\\1" name ${source})
  string(REPLACE "/" "_" name ${name})
  add_executable(test_${name} ${source})
  target_link_libraries(test_${name} PRIVATE dimguard_testing)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
  if(name MATCHES "tables$")
    set_tests_properties(${name} PROPERTIES LABELS tables)
  endif()
endforeach()

# The Python tests build these. The target only tells clang-tidy and editors how.
file(GLOB released_programs CONFIGURE_DEPENDS compatibility/*/*.c)
add_library(released_programs OBJECT EXCLUDE_FROM_ALL ${released_programs})
target_link_libraries(released_programs PRIVATE dimguard_library)

# For a test that compiles hundreds of graphs. It starts early, the longest first, and shares machine
# code among them (support/code_memo.c). Its heap is not trimmed, since each Z3 context would then
# have to fault in its large tables again.
function(compiles_many name cost)
  target_link_options(test_${name} PRIVATE LINKER:--wrap=LLVMTargetMachineEmitToMemoryBuffer)
  set_tests_properties(${name} PROPERTIES COST ${cost} ENVIRONMENT
    GLIBC_TUNABLES=glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=33554432)
endfunction()
compiles_many(frontend_ops_compiled 100)
foreach(name codegen_blocks codegen_convolutions codegen_formats codegen_primitives codegen_random codegen_random_convolutions
             codegen_schedules jit_out_of_memory jit_questions jit_random_mutations
             jit_random_programs jit_recompiles)
  compiles_many(${name} 50)
endforeach()

add_subdirectory(emulated)
target_link_options(test_codegen_dot_products PRIVATE LINKER:--wrap=rt_cpu_missing_feature)
target_link_options(test_jit_validation PRIVATE LINKER:--wrap=guards_minimize)
target_link_options(test_jit_scaling PRIVATE
                    LINKER:--wrap=sym_groups_of,--wrap=box_propagate,--wrap=sym_assume
                    LINKER:--wrap=sym_solve_first,--wrap=node_attributes
                    LINKER:--wrap=make_atom,--wrap=sym_evaluate,--wrap=evaluate_from_memos)
target_link_options(test_base_writes PRIVATE
                    LINKER:--wrap=write,--wrap=fdatasync,--wrap=linkat,--wrap=rename)

add_subdirectory(fuzz)
add_subdirectory(gpu)
