# libdimguard_rt, shared and static: what running an artifact needs, and nothing of the compiler.
add_library(dimguard_rt SHARED $<TARGET_OBJECTS:dimguard_runtime_objects>)
target_include_directories(dimguard_rt PUBLIC ${public_headers})
target_link_libraries(dimguard_rt PRIVATE dimguard_runtime_dependencies)
target_link_options(dimguard_rt PRIVATE ${public_names} LINKER:-z,nodelete)
set_target_properties(dimguard_rt PROPERTIES SOVERSION 1)

# One object whose internal names are local, so that they cannot clash with a program's own.
add_custom_command(
  OUTPUT runtime.o
  COMMAND ${CMAKE_LINKER} -r -o runtime.o $<TARGET_OBJECTS:dimguard_runtime_objects>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden runtime.o
  DEPENDS dimguard_runtime_objects $<TARGET_OBJECTS:dimguard_runtime_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(dimguard_rt_static STATIC runtime.o)
target_include_directories(dimguard_rt_static PUBLIC ${public_headers})
target_link_libraries(dimguard_rt_static INTERFACE -pthread m ${CMAKE_DL_LIBS})
set_target_properties(dimguard_rt_static PROPERTIES OUTPUT_NAME dimguard_rt LINKER_LANGUAGE C)
