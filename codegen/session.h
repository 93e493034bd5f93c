/* The inside of a codegen_session, for the files of this folder. */
#ifndef DIMGUARD_CODEGEN_SESSION_H
#define DIMGUARD_CODEGEN_SESSION_H

#include "codegen/codegen.h"
#include "codegen/cpu/weights.h"
#include "codegen/nvptx/target.h"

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

/* A distinct function that one compilation needs. */
typedef struct code_entry {
    llvm_source source;
    const char *text;
    resource *code;    /* The session's. Its buffer is NULL until it is compiled. */
    file_bytes cached; /* Its object, if the cache has it. */
    rt_buffer *fresh;
    rt_buffer *object;
} code_entry;

/* Set `session` to start one. It lives in the scratch arena. */
typedef struct code_request {
    codegen_session *session;
    map by_text;
    VEC(code_entry *) entries;
} code_request;

/* Its name is the kind and a number. */
const code_entry *code_request_function(code_request *request, const char *kind,
                                        const loop_function *function);

/* Loads those that the session lacks: from the cache, or else by compiling them in parallel. */
void code_request_compile(code_request *request);

/* Writes NAME.loops.txt, NAME.ll, and NAME.s or NAME.ptx. */
void code_request_dump(const code_request *request, const char *folder, const char *name);

#endif
