#ifndef DIMGUARD_CODEGEN_LLVM_EMIT_H
#define DIMGUARD_CODEGEN_LLVM_EMIT_H

#include <llvm-c/Core.h>

#include "codegen/llvm/llvm.h"

/* Adds the function to the module. Its variables are left for mem2reg. */
void llvm_emit(LLVMModuleRef module, const llvm_source *source);

#endif
