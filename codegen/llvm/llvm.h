/* From the loop IR to machine code. No LLVM type leaves this folder. */
#ifndef DIMGUARD_CODEGEN_LLVM_LLVM_H
#define DIMGUARD_CODEGEN_LLVM_LLVM_H

#include "base/hash.h"
#include "codegen/loop/loop.h"

typedef struct llvm_target {
    const char *triple;
    const char *cpu;
    const char *features;    /* Such as "+avx2,-avx512f". */
    bool skips_optimization; /* No optimisation: compiles several times as fast, to code of half the
                                speed. */
} llvm_target;

llvm_target llvm_host(arena *owner);

/* One thread uses it at a time. It lives until the arena is cleared. */
typedef struct llvm_compiler llvm_compiler;

llvm_compiler *llvm_compiler_new(arena *owner, const llvm_target *target);

typedef enum llvm_output {
    LLVM_OUTPUT_OBJECT,
    LLVM_OUTPUT_IR,
    LLVM_OUTPUT_ASSEMBLY,
} llvm_output;

typedef struct llvm_source {
    const char *name;
    const loop_function *function;
} llvm_source;

/* The result is in `owner`, and is followed by a zero byte. */
file_bytes llvm_compile(llvm_compiler *compiler, arena *owner, const llvm_source *sources,
                        int count, llvm_output output);

/* A hash of all that LLVM would be given to compile the sources: their bitcode, and the target. */
digest llvm_fingerprint(llvm_compiler *compiler, const llvm_source *sources, int count);

digest llvm_build_id(void);

#endif
