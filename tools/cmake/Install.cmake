# What `cmake --install` gives. When pip builds, the prefix is the Python package's folder.
if(SKBUILD)
  set(CMAKE_INSTALL_LIBDIR lib)
  set_target_properties(dimguard_library PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS dimguard_python DESTINATION .)
  # A wheel would hold a symbolic link as a second copy, so each link becomes a linker script.
  set(links NAMELINK_SKIP)
  foreach(name libdimguard.so libdimguard_rt.so)
    file(CONFIGURE OUTPUT scripts/${name} CONTENT "INPUT(${name}.1)\n")
    install(FILES ${PROJECT_BINARY_DIR}/scripts/${name} DESTINATION lib)
  endforeach()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Paths are relative throughout, so the prefix can be chosen when installing, and moved afterwards.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

set_target_properties(dimguard PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib} EXPORT_NAME command)
set_target_properties(dimguard_library PROPERTIES EXPORT_NAME dimguard)
set_target_properties(dimguard_rt PROPERTIES EXPORT_NAME rt)
set_target_properties(dimguard_rt_static PROPERTIES EXPORT_NAME rt_static)
install(TARGETS dimguard dimguard_library dimguard_rt dimguard_rt_static EXPORT dimguard
        LIBRARY ${links} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/dimguard TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/dimguard)
install(EXPORT dimguard NAMESPACE dimguard:: FILE dimguard-config.cmake
        DESTINATION ${package_folder})
write_basic_package_version_file(dimguard-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/dimguard-config-version.cmake DESTINATION ${package_folder})

function(install_pkg_config name description private_libraries)
  configure_file(tools/cmake/library.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
install_pkg_config(dimguard "A JIT compiler for tensor programs whose sizes vary within bounds" "")
install_pkg_config(dimguard_rt "Runs dimguard's artifacts, without the compiler" "-pthread -lm -ldl")
