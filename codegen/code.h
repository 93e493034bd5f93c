/* Deduplicates the functions of one compilation, and takes them from the loop IR to loaded code. */
#ifndef DIMGUARD_CODEGEN_CODE_H
#define DIMGUARD_CODEGEN_CODE_H

#include <pthread.h>

#include "codegen/state.h"

typedef struct code_entry {
    llvm_source source;
    const char *description; /* Its kernel and schedule, if they are to be dumped. */
    resource *code;          /* Owned by the context. Its buffer is NULL until it is compiled. */
    file_bytes cached;       /* Its object, if the cache has it. */
    rt_buffer *loaded;       /* The code that a worker has loaded, until it becomes `code`. */
    rt_buffer *object;       /* The object file or PTX that it came from. */
    struct code_entry *next_waiting;
} code_entry;

/* A work queue of the entries that the context has not compiled yet, longest first. */
typedef struct code_queue {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    code_entry *waiting;
    bool is_closed;
    bool has_workers;
    const dg_error *error; /* The first error. */
} code_queue;

/* The functions of one compilation. Lives in the scratch arena. */
typedef struct code_request {
    codegen_context *codegen;
    bool is_dumped;
    map by_key; /* The entries, by loop_function_key. */
    VEC(code_entry *) entries;
    int missing_count; /* The entries that the context has no code for. */
    code_queue queue;
} code_request;

/* Call code_request_begin before a CATCH, and code_request_abandon in its handler, because workers
 * may still be reading the CATCH's arena. */
void code_request_begin(code_request *request, codegen_context *codegen, bool is_dumped);
void code_request_abandon(code_request *request);

/* Adds a function, named by `kind` and a number. Workers may start to compile it at once. */
const code_entry *code_request_function(code_request *request, const char *kind,
                                        const loop_function *function, const char *description);

/* Loads the functions that the context lacks: from the cache, or else by compiling in parallel. */
void code_request_compile(code_request *request);

/* Writes NAME.loops.txt, NAME.ll, and NAME.s or NAME.ptx. */
void code_request_dump(const code_request *request, const char *folder, const char *name);

#endif
