# For the manylinux wheel: LLVM_LIBRARY as static archives, and the files that the wheel also carries.
# exports.map hides what is linked in, since Numba and Triton bring an LLVM of their own.
set(llvm_targets X86 AArch64 NVPTX)

# LLVMInitializeAllTargets and the like are inline, and initialise the targets in these .def files.
function(list_llvm_targets file macro)
  list(TRANSFORM llvm_targets REPLACE ".+" "${macro}(\\0)" OUTPUT_VARIABLE lines)
  list(JOIN lines "\n" lines)
  file(CONFIGURE OUTPUT bundle/llvm/Config/${file} CONTENT "${lines}\n#undef ${macro}\n")
endfunction()
list_llvm_targets(Targets.def LLVM_TARGET)
list_llvm_targets(AsmPrinters.def LLVM_ASM_PRINTER)
include_directories(${PROJECT_BINARY_DIR}/bundle)

ask_llvm(LLVM_LIBRARY --link-static --libfiles bitwriter passes ${llvm_targets})
separate_arguments(LLVM_LIBRARY)
# This LLVM needs a newer C++ library than the wheel's tag allows it to take from the system.
list(APPEND LLVM_LIBRARY -l:libstdc++.a -l:libz.a -l:libzstd.a)
# Without a build ID, the cache's key would be a hash of the whole library.
add_link_options(LINKER:--build-id,--gc-sections,--as-needed,-rpath-link=${DIMGUARD_BUNDLE}/lib)

install(FILES ${DIMGUARD_BUNDLE}/lib/libdimguard_csv.so ${DIMGUARD_BUNDLE}/lib/libdimguard_z3.so
        DESTINATION lib)
install(DIRECTORY ${DIMGUARD_BUNDLE}/licenses DESTINATION ${SKBUILD_METADATA_DIR})
