/* The fields of a codegen_context, private to codegen/. */
#ifndef DIMGUARD_CODEGEN_STATE_H
#define DIMGUARD_CODEGEN_STATE_H

#include "codegen/context.h"
#include "codegen/weights/weights.h"

struct codegen_context {
    arena *arena;
    codegen_target target;
    int threads;
    llvm_compiler **compilers; /* One for each thread, made when first needed. */
    map code;                  /* Resources, by their function's key. */
    weight_cache weights;
    rt_buffer *buffer_pool;
    code_cache *cache;
};

llvm_compiler *codegen_compiler(codegen_context *codegen, int thread);

#endif
