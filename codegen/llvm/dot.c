/* LOOP_DOT, in x86's pmaddwd and pmaddubsw. */
#include "base/error.h"
#include "codegen/llvm/emitter.h"

#define MOST_PAIRS 32

static unsigned lanes_of(LLVMValueRef vector)
{
    return LLVMGetVectorSize(LLVMTypeOf(vector));
}

/* Lane i holds first + i * step. */
static LLVMValueRef progression(LLVMTypeRef element, unsigned lanes, unsigned first, unsigned step)
{
    LLVMValueRef elements[MOST_PAIRS];
    for (unsigned i = 0; i < lanes; i++)
        elements[i] = LLVMConstInt(element, first + i * step, false);
    return LLVMConstVector(elements, lanes);
}

/* LLVM finds pmaddwd in this spelling, and splits it for narrower registers. */
static LLVMValueRef multiply_pairs(const emitter *out, LLVMValueRef a, LLVMValueRef b)
{
    LLVMTypeRef word = LLVMInt32TypeInContext(out->context);
    LLVMTypeRef wide = LLVMVectorType(word, lanes_of(a));
    LLVMValueRef products = LLVMBuildMul(out->code, LLVMBuildSExt(out->code, a, wide, ""),
                                         LLVMBuildSExt(out->code, b, wide, ""), "");
    LLVMValueRef halves[2];
    for (unsigned half = 0; half < 2; half++)
        halves[half] = LLVMBuildShuffleVector(out->code, products, LLVMGetPoison(wide),
                                              progression(word, lanes_of(a) / 2, half, 2), "");
    return LLVMBuildAdd(out->code, halves[0], halves[1], "");
}

static LLVMValueRef multiply_bytes(const emitter *out, LLVMValueRef a, LLVMValueRef b)
{
    static const char *const names[][2] = {
        {"llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.sse2.pmadd.wd"},
        {"llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"},
        {"llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"}};
    const char *const *name = names[lanes_of(a) / 32];
    LLVMValueRef pairs =
        emit_direct_call(out, emit_intrinsic(out, name[0], NULL, NULL), (LLVMValueRef[]){a, b});
    LLVMValueRef ones = progression(LLVMInt16TypeInContext(out->context), lanes_of(pairs), 1, 0);
    return emit_direct_call(out, emit_intrinsic(out, name[1], NULL, NULL),
                            (LLVMValueRef[]){pairs, ones});
}

LLVMValueRef emit_dot(const emitter *out, const loop_value *value)
{
    ENSURE(value->lanes == 4 || value->lanes == 8 || value->lanes == 16);
    LLVMValueRef factors = operand(out, value, 1);
    LLVMValueRef parts =
        LLVMBuildBitCast(out->code, operand(out, value, 0), LLVMTypeOf(factors), "");
    return (value->operands[1]->dtype == DG_INT8 ? multiply_bytes : multiply_pairs)(out, parts,
                                                                                    factors);
}
