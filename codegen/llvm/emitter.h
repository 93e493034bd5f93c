/* From the loop IR to LLVM IR. */
#ifndef DIMGUARD_CODEGEN_LLVM_EMITTER_H
#define DIMGUARD_CODEGEN_LLVM_EMITTER_H

#include <llvm-c/Core.h>

#include "codegen/llvm/llvm.h"

/* Adds the function to the module. Its variables are left for mem2reg. */
void llvm_emit(LLVMModuleRef module, const llvm_source *source);

typedef struct emitter {
    LLVMModuleRef module;
    LLVMContextRef context;
    LLVMBuilderRef code;
    LLVMBuilderRef entry; /* Inserts at the function's start, for variables. */
    LLVMValueRef function;
    bool hides_indices;
    LLVMValueRef *values; /* This and `zero_bits` are by value id. */
    int *zero_bits;       /* How many of a value's low bits are known to be 0. NULL for the CPU. */
} emitter;

static inline LLVMValueRef operand(const emitter *out, const loop_value *value, int slot)
{
    return out->values[value->operands[slot]->id];
}

LLVMTypeRef emit_type(const emitter *out, dg_dtype dtype, int lanes);

static inline LLVMTypeRef type_of(const emitter *out, const loop_value *value)
{
    return emit_type(out, value->dtype, value->lanes);
}

LLVMValueRef emit_integer(const emitter *out, dg_dtype dtype, int64_t value);

/* These two treat a scalar as a vector of one lane. */
LLVMValueRef emit_lane_of(const emitter *out, const loop_value *value, int lane);
LLVMValueRef emit_with_lane(const emitter *out, LLVMValueRef whole, int lane, LLVMValueRef part);

/* `first` and `second` are the types that the intrinsic is overloaded on. Either may be NULL. */
LLVMValueRef emit_intrinsic(const emitter *out, const char *name, LLVMTypeRef first,
                            LLVMTypeRef second);
LLVMValueRef emit_direct_call(const emitter *out, LLVMValueRef callee, LLVMValueRef *arguments);

/* Any op but a loop or a branch. */
LLVMValueRef emit_value(const emitter *out, const loop_value *value);

/* An op from LOOP_ADDRESS to LOOP_PREFETCH. */
LLVMValueRef emit_memory_value(const emitter *out, const loop_value *value);
LLVMValueRef emit_dot(const emitter *out, const loop_value *value);
LLVMValueRef emit_byte_dot(const emitter *out, const loop_value *value);

/* For GPU kernels. */

void emit_gpu_signature(const emitter *out, const loop_function *fn);

/* Tells LLVM that a pointer which a kernel has loaded is to global memory. */
LLVMValueRef emit_global_pointer(const emitter *out, LLVMValueRef pointer);

/* An op from LOOP_THREAD on. */
LLVMValueRef emit_gpu_value(const emitter *out, const loop_value *value);

/* Computes the value's entry in `zero_bits`. Its operands must have theirs. */
void emit_note_zero_bits(const emitter *out, const loop_value *value);

/* The proven alignment of an access of `lanes` elements. It is at least one element, as a GPU
 * needs. */
unsigned emit_gpu_alignment(const emitter *out, const loop_value *pointer, dg_dtype dtype,
                            int lanes);

#endif
