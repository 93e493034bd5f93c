/* The loop IR's dot products, in x86's pmaddwd, pmaddubsw and vpdpbusd, and Arm's sdot and usdot.
 */
#include <string.h>

#include "base/error.h"
#include "codegen/llvm/emitter.h"

#define MAX_PAIRS 32

static unsigned lanes_of(LLVMValueRef vector)
{
    return LLVMGetVectorSize(LLVMTypeOf(vector));
}

/* Lane i holds first + i * step. */
static LLVMValueRef progression(LLVMTypeRef element, unsigned lanes, unsigned first, unsigned step)
{
    LLVMValueRef elements[MAX_PAIRS];
    for (unsigned i = 0; i < lanes; i++)
        elements[i] = LLVMConstInt(element, first + i * step, false);
    return LLVMConstVector(elements, lanes);
}

/* LLVM matches this pattern to pmaddwd, and splits it for narrower registers. */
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

/* The intrinsics for vectors of 16, 32 and 64 bytes. */
static const char *const pmaddubsw[] = {"llvm.x86.ssse3.pmadd.ub.sw.128",
                                        "llvm.x86.avx2.pmadd.ub.sw",
                                        "llvm.x86.avx512.pmaddubs.w.512"};
static const char *const pmaddwd[] = {"llvm.x86.sse2.pmadd.wd", "llvm.x86.avx2.pmadd.wd",
                                      "llvm.x86.avx512.pmaddw.d.512"};
static const char *const vpdpbusd[] = {
    "llvm.x86.avx512.vpdpbusd.128", "llvm.x86.avx512.vpdpbusd.256", "llvm.x86.avx512.vpdpbusd.512"};

/* Casts the operands to the intrinsic's parameter types, which differ among LLVM's versions. */
static LLVMValueRef call_for_words(const emitter *out, const char *const *names, int words,
                                   LLVMValueRef *operands)
{
    ENSURE(words == 4 || words == 8 || words == 16);
    LLVMValueRef callee = emit_intrinsic(out, names[words / 8], NULL, NULL);
    for (unsigned i = 0; i < LLVMCountParams(callee); i++)
        operands[i] =
            LLVMBuildBitCast(out->code, operands[i], LLVMTypeOf(LLVMGetParam(callee, i)), "");
    return emit_direct_call(out, callee, operands);
}

static LLVMValueRef multiply_bytes(const emitter *out, LLVMValueRef a, LLVMValueRef b)
{
    int words = (int)lanes_of(a) / 4;
    LLVMValueRef pairs = call_for_words(out, pmaddubsw, words, (LLVMValueRef[]){a, b});
    LLVMValueRef ones = progression(LLVMInt16TypeInContext(out->context), lanes_of(pairs), 1, 0);
    return call_for_words(out, pmaddwd, words, (LLVMValueRef[]){pairs, ones});
}

static LLVMValueRef call_on_arm(const emitter *out, const loop_value *value, LLVMValueRef *operands)
{
    ENSURE(value->lanes == 4);
    LLVMTypeRef bytes = emit_type(out, DG_INT8, 4 * value->lanes);
    const char *name =
        value->op == LOOP_BYTE_DOT ? "llvm.aarch64.neon.usdot" : "llvm.aarch64.neon.sdot";
    for (int i = 1; i <= 2; i++)
        operands[i] = LLVMBuildBitCast(out->code, operands[i], bytes, "");
    return emit_direct_call(out, emit_intrinsic(out, name, type_of(out, value), bytes), operands);
}

LLVMValueRef emit_byte_dot(const emitter *out, const loop_value *value)
{
    LLVMValueRef operands[] = {operand(out, value, 2), operand(out, value, 0),
                               operand(out, value, 1)};
    if (strncmp(LLVMGetTarget(out->module), "aarch64", strlen("aarch64")) == 0)
        return call_on_arm(out, value, operands);
    if (value->bits)
        return call_for_words(out, vpdpbusd, value->lanes, operands);
    LLVMValueRef pairs = call_for_words(out, pmaddubsw, value->lanes, operands + 1);
    LLVMValueRef sums = LLVMBuildBitCast(out->code, operands[0], LLVMTypeOf(pairs), "");
    return LLVMBuildBitCast(out->code, LLVMBuildAdd(out->code, sums, pairs, ""),
                            type_of(out, value), "");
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
