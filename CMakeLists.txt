cmake_minimum_required(VERSION 3.20)
file(STRINGS include/dimguard/core.h version REGEX "define DG_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(dimguard VERSION ${version} LANGUAGES C)

option(DIMGUARD_WERROR "Treat warnings as errors" OFF)
set(DIMGUARD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "The build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  # CATCH handlers read no changed locals, which this warning cannot see.
  add_compile_options(-Wno-clobbered)
endif()
if(DIMGUARD_WERROR)
  add_compile_options(-Werror)
endif()
if(DIMGUARD_SANITIZE)
  add_compile_options(-fsanitize=${DIMGUARD_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${DIMGUARD_SANITIZE})
endif()

if(DIMGUARD_SANITIZE MATCHES fuzzer)
  add_compile_options(-fsanitize-coverage-ignorelist=${PROJECT_SOURCE_DIR}/tests/fuzz/unguided.txt)
endif()

include(tools/cmake/Dependencies.cmake)

function(glob_sources variable)
  list(TRANSFORM ARGN APPEND "/*.c")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

glob_sources(runtime_sources base runtime)
add_library(dimguard_runtime_objects OBJECT ${runtime_sources})
target_include_directories(dimguard_runtime_objects PUBLIC include ${PROJECT_SOURCE_DIR})
target_link_libraries(dimguard_runtime_objects PUBLIC dimguard_runtime_dependencies)

glob_sources(compiler_sources symbolic ir guards codegen frontend jit tools)
list(FILTER compiler_sources EXCLUDE REGEX "/tools/(cli|bench)/[^/]*$")
add_library(dimguard_objects OBJECT ${compiler_sources})
target_include_directories(dimguard_objects PUBLIC include ${PROJECT_SOURCE_DIR})
target_link_libraries(dimguard_objects PUBLIC dimguard_dependencies)

set(public_headers $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set(public_names LINKER:--version-script=${PROJECT_SOURCE_DIR}/tools/cmake/exports.map)
include(tools/cmake/Runtime.cmake)

add_library(dimguard_library SHARED $<TARGET_OBJECTS:dimguard_runtime_objects>
                                    $<TARGET_OBJECTS:dimguard_objects>)
target_include_directories(dimguard_library PUBLIC ${public_headers})
target_link_libraries(dimguard_library PRIVATE dimguard_dependencies)
# The pool's threads never exit, so the library must stay mapped after dlclose.
target_link_options(dimguard_library PRIVATE ${public_names} LINKER:-z,nodelete)
set_target_properties(dimguard_library PROPERTIES OUTPUT_NAME dimguard SOVERSION 1)

# These link the shared library, and so can use nothing that it hides.
glob_sources(command_sources tools/cli)
add_executable(dimguard ${command_sources})
target_include_directories(dimguard PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(dimguard PRIVATE dimguard_library)

file(GLOB examples CONFIGURE_DEPENDS examples/*.c)
list(FILTER examples EXCLUDE REGEX "/server.c$")
foreach(source IN LISTS examples)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE dimguard_library m)
endforeach()

add_executable(server examples/server.c)
target_link_libraries(server PRIVATE dimguard_rt_static)

add_subdirectory(python)
include(tools/cmake/Install.cmake)

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tools/bench bench)
  add_subdirectory(tests)
endif()
