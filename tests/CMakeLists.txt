pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Each FOLDER/test_NAME.c is a program and the test FOLDER_NAME. Other C files are shared helpers.
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
set(helper_sources ${test_sources})
list(FILTER test_sources INCLUDE REGEX "/test_[^/]*$")
list(FILTER test_sources EXCLUDE REGEX "^gpu/")
list(FILTER helper_sources EXCLUDE REGEX "/test_[^/]*$|^compatibility/|^gpu/|^emulated/runner|^fuzz/(eager|engine)")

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
# The longest start first.
set_tests_properties(frontend_ops_compiled PROPERTIES COST 100)

# The Python tests build these. The target only tells clang-tidy and editors how.
file(GLOB released_programs CONFIGURE_DEPENDS compatibility/*/*.c)
add_library(released_programs OBJECT EXCLUDE_FROM_ALL ${released_programs})
target_link_libraries(released_programs PRIVATE dimguard_library)

add_subdirectory(emulated)
target_link_options(test_jit_validation PRIVATE LINKER:--wrap=guards_minimize)
target_link_options(test_base_writes PRIVATE
                    LINKER:--wrap=write,--wrap=fdatasync,--wrap=linkat,--wrap=rename)

add_subdirectory(fuzz)
add_subdirectory(gpu)
