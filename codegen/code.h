/* The distinct functions of one compilation, from the loop IR to loaded code. */
#ifndef DIMGUARD_CODEGEN_CODE_H
#define DIMGUARD_CODEGEN_CODE_H

#include "codegen/state.h"

typedef struct code_entry {
    llvm_source source;
    const char *description; /* Its kernel and schedule, if they are to be dumped. */
    resource *code;          /* The session's. Its buffer is NULL until it is compiled. */
    file_bytes cached;       /* Its object, if the cache has it. */
    rt_buffer *fresh;
    rt_buffer *object;
} code_entry;

/* Set `session` to start one. It lives in the scratch arena. */
typedef struct code_request {
    codegen_session *session;
    bool is_dumped;
    map by_key;
    VEC(code_entry *) entries;
} code_request;

/* Its name is the kind and a number. */
const code_entry *code_request_function(code_request *request, const char *kind,
                                        const loop_function *function, const char *description);

/* Loads those that the session lacks: from the cache, or else by compiling them in parallel. */
void code_request_compile(code_request *request);

/* Writes NAME.loops.txt, NAME.ll, and NAME.s or NAME.ptx. */
void code_request_dump(const code_request *request, const char *folder, const char *name);

#endif
