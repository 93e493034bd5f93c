/* From primitives and guards to machine code. */
#ifndef DIMGUARD_CODEGEN_CODEGEN_H
#define DIMGUARD_CODEGEN_CODEGEN_H

#include "codegen/cache.h"
#include "ir/graph.h"
#include "runtime/dispatch.h"
#include "runtime/program.h"

/* What the variants of one function share: the target, compiled kernels and packed weights. One
 * thread uses it at a time. Programs and guard functions may outlive it. */
typedef struct codegen_session codegen_session;

typedef struct codegen_options {
    const char *target; /* NULL, "host", a CPU's name, or such as "cuda:sm_90". */
    const char
        *device; /* As rt_device_parse takes it. NULL means the first that suits the target. */
    bool allow_tf32;
    int threads;       /* The most that compiling uses; 0 means all. */
    code_cache *cache; /* May be NULL. It must outlive the session. */
} codegen_options;

/* An unknown target or device, or two that disagree, raise DG_ERROR_ARGUMENT. No session touches a
 * GPU's driver. It lives until the arena is cleared. */
codegen_session *codegen_session_new(arena *owner, codegen_options options);

/* Where its programs are to run, as runtime/device.h numbers them. */
int64_t codegen_session_device(const codegen_session *session);

/* The one that all its programs draw from. */
struct rt_generator *codegen_session_generator(const codegen_session *session);

/* From now on this thread compiles alone, so that calls keep the pool to themselves. */
void codegen_leave_workers_to_calls(void);

/* Forgets the packed weights, whose sources have changed. */
void codegen_session_refresh(codegen_session *session);

typedef struct codegen_memory {
    sym workspace_bytes; /* In the graph's symbols. */
    int64_t weight_bytes;
} codegen_memory;

/* Fuses and plans a finished graph, without LLVM and without reading its weights. */
codegen_memory codegen_measure(codegen_session *session, ir_graph *graph);

typedef struct codegen_result {
    rt_program *program; /* The caller's. It refers to neither the graph nor its environment. */
    codegen_memory memory;
    int kernel_count;
    dg_stage_seconds seconds; /* Only schedule, llvm and pack. */
} codegen_result;

/* Compiles a finished graph for all sizes that satisfy its environment's facts. If `dump_dir` is
 * not NULL it receives NAME.loops.txt, NAME.ll, and NAME.s or NAME.ptx. */
codegen_result codegen_compile(codegen_session *session, ir_graph *graph, const char *dump_dir,
                               const char *name);

typedef struct codegen_guards {
    int variant_count;
    const sym_vec *variants;  /* For each, the conditions that must all hold, in one environment. */
    const rt_source *sources; /* By symbol id. */
} codegen_guards;

/* An object for runtime/loader.h, which runs on every CPU of the architecture, as runtime/cpu.h
 * names it. A condition that several variants share is evaluated once, none can trap, and one whose
 * arithmetic overflows counts as false. */
file_bytes codegen_compile_guards(arena *owner, const codegen_guards *guards,
                                  const char *architecture);

/* The same function as LLVM IR or as assembly. */
const char *codegen_list_guards(arena *owner, const codegen_guards *guards, bool assembly);

#endif
