/* The inside of a codegen_session, for the files of this folder. */
#ifndef DIMGUARD_CODEGEN_SESSION_H
#define DIMGUARD_CODEGEN_SESSION_H

#include "codegen/codegen.h"
#include "codegen/nvptx/target.h"
#include "codegen/weights/weights.h"

struct codegen_session {
    arena *arena;
    cpu_target target;
    gpu_target gpu; /* If it has a device, kernels are for it, and only guards for the CPU. */
    int threads;
    llvm_compiler **compilers; /* One for each thread, made when first needed. */
    map code;                  /* Resources, by their function's text. */
    weight_cache weights;
    rt_buffer *shelf;
    code_cache *cache;
};

llvm_compiler *session_compiler(codegen_session *session, int thread);

#endif
