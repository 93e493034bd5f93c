# Gathers every outside library in the target dimguard_dependencies.
set(DIMGUARD_BUNDLE "" CACHE PATH "The libraries that `./dev wheel` has gathered for the wheel to carry")
find_package(Threads REQUIRED)

# Stops, with the Debian package to install, unless the variable says that the thing was found.
function(expect_found variable thing package)
  if(NOT ${variable})
    message(FATAL_ERROR "dimguard needs ${thing}. On Debian or Ubuntu, run:\n"
                        "  sudo apt-get install ${package}")
  endif()
endfunction()

find_package(PkgConfig)
expect_found(PKG_CONFIG_FOUND pkg-config pkg-config)
foreach(module jansson libxxhash libzip z3)
  pkg_check_modules(${module} QUIET IMPORTED_TARGET ${module})
  string(REGEX REPLACE ^lib "" name ${module})
  expect_found(${module}_FOUND "lib${name} and its headers" lib${name}-dev)
endforeach()

find_program(LLVM_CONFIG NAMES llvm-config-22 llvm-config-21 llvm-config-20 llvm-config-19
                               llvm-config)
expect_found(LLVM_CONFIG "LLVM 19 to 22 and its headers" llvm-19-dev)
function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()
ask_llvm(LLVM_VERSION --version)
if(LLVM_VERSION VERSION_LESS 19)
  message(FATAL_ERROR "${LLVM_CONFIG} is LLVM ${LLVM_VERSION}; set LLVM_CONFIG to one of 19 to 22")
endif()
ask_llvm(LLVM_INCLUDE_DIR --includedir)
if(DIMGUARD_BUNDLE)
  include(${CMAKE_CURRENT_LIST_DIR}/Bundle.cmake)
else()
  ask_llvm(LLVM_LIBRARY --link-shared --libfiles)
endif()

find_path(NANOPB_INCLUDE_DIR pb_decode.h PATH_SUFFIXES nanopb)
find_library(NANOPB_LIBRARY protobuf-nanopb)
expect_found(NANOPB_INCLUDE_DIR "nanopb's headers" libnanopb-dev)
expect_found(NANOPB_LIBRARY nanopb libnanopb-dev)

find_path(CSV_INCLUDE_DIR csv.h)
find_library(CSV_LIBRARY NAMES dimguard_csv csv) # The first is the wheel's copy.
expect_found(CSV_INCLUDE_DIR "libcsv's header" libcsv-dev)
expect_found(CSV_LIBRARY libcsv libcsv-dev)

# xxHash is compiled in from its header, so the runtime needs only the C library.
add_library(dimguard_runtime_dependencies INTERFACE)
target_include_directories(dimguard_runtime_dependencies SYSTEM INTERFACE ${libxxhash_INCLUDE_DIRS})
target_link_libraries(dimguard_runtime_dependencies INTERFACE Threads::Threads m ${CMAKE_DL_LIBS})

add_library(dimguard_dependencies INTERFACE)
target_include_directories(dimguard_dependencies SYSTEM INTERFACE ${LLVM_INCLUDE_DIR}
                                                                  ${NANOPB_INCLUDE_DIR}
                                                                  ${CSV_INCLUDE_DIR})
target_link_libraries(dimguard_dependencies INTERFACE PkgConfig::jansson PkgConfig::libzip
                      PkgConfig::z3 ${LLVM_LIBRARY} ${NANOPB_LIBRARY} ${CSV_LIBRARY}
                      dimguard_runtime_dependencies)
