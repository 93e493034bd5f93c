# The extension, and in the build tree a whole package around it: put this folder on PYTHONPATH.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(SKBUILD)
  expect_found(Python_FOUND "Python's headers" python3-dev)
elseif(NOT Python_FOUND)
  return()
endif()

glob_sources(extension_sources native)
set(embedded_sources ${command_sources})
list(FILTER embedded_sources EXCLUDE REGEX "/main.c$")
add_library(dimguard_python MODULE ${extension_sources} ${embedded_sources})
target_include_directories(dimguard_python PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(dimguard_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(dimguard_python PRIVATE dimguard_library Python::Module)
set_target_properties(dimguard_python PROPERTIES OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so
                      LIBRARY_OUTPUT_DIRECTORY dimguard INSTALL_RPATH $ORIGIN/lib)

file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/dimguard)
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} dimguard/*.py)
foreach(entry ${entries} dimguard/torch)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${entry} ${CMAKE_CURRENT_BINARY_DIR}/${entry} SYMBOLIC)
endforeach()

# By this torch.compile finds the backend. Under the package's own name, pip would take it for an
# installed copy.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/dimguard_build_tree-0.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: dimguard-build-tree\nVersion: 0\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\ndimguard = dimguard.torch:backend\n")
