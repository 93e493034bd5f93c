/* Compiles the guard function: the machine code that picks a call's variant. */
#ifndef DIMGUARD_CODEGEN_GUARDS_H
#define DIMGUARD_CODEGEN_GUARDS_H

#include "base/file.h"
#include "runtime/dispatch.h"
#include "symbolic/sym.h"

typedef struct codegen_guards {
    int variant_count;
    const sym_vec *variants;  /* For each, the conditions that must all hold, in one environment. */
    const rt_source *sources; /* By symbol id. */
    int input_count;
} codegen_guards;

/* An object file for runtime/loader.h that runs on every CPU of the architecture, as runtime/cpu.h
 * names it. A condition that several variants share is evaluated once. No condition can trap, and
 * one whose arithmetic overflows counts as false. */
file_bytes codegen_compile_guards(arena *owner, const codegen_guards *guards,
                                  const char *architecture);

/* The guard function as LLVM IR or as assembly. */
const char *codegen_list_guards(arena *owner, const codegen_guards *guards, bool assembly);

#endif
