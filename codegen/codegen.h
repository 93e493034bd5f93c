/* From primitives and guards to machine code. */
#ifndef DIMGUARD_CODEGEN_CODEGEN_H
#define DIMGUARD_CODEGEN_CODEGEN_H

#include "codegen/context.h"
#include "codegen/guards.h"
#include "ir/graph.h"
#include "runtime/program.h"

/* Fuses and plans a finished graph, without LLVM and without reading its weights. */
codegen_memory codegen_measure(codegen_context *codegen, ir_graph *graph);

typedef struct codegen_result {
    /* Owned by the caller, and independent of the graph and its environment. */
    rt_program *program;
    codegen_memory memory;
    int kernel_count;
    dg_stage_seconds seconds; /* Only schedule, llvm and pack. */
} codegen_result;

/* Compiles a finished graph for all sizes that satisfy its environment's facts. If `dump_dir` is
 * not NULL it receives NAME.loops.txt, NAME.ll, and NAME.s or NAME.ptx. */
codegen_result codegen_compile(codegen_context *codegen, ir_graph *graph, const char *dump_dir,
                               const char *name);

#endif
