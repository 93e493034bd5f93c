/* Types, constants and arithmetic. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "codegen/llvm/emitter.h"

#define MAX_LANES 64

static LLVMTypeRef with_lanes(LLVMTypeRef element, int lanes)
{
    return lanes > 1 ? LLVMVectorType(element, (unsigned)lanes) : element;
}

static LLVMTypeRef scalar_type(const emitter *out, dg_dtype dtype)
{
    if (dtype == LOOP_VOID)
        return LLVMVoidTypeInContext(out->context);
    if (dtype == LOOP_POINTER)
        return LLVMPointerTypeInContext(out->context, 0);
    if (dtype == DG_FLOAT32)
        return LLVMFloatTypeInContext(out->context);
    if (dtype == DG_FLOAT64)
        return LLVMDoubleTypeInContext(out->context);
    return LLVMIntTypeInContext(out->context,
                                dtype == DG_BOOL ? 1 : 8 * (unsigned)dg_dtype_size(dtype));
}

LLVMTypeRef emit_type(const emitter *out, dg_dtype dtype, int lanes)
{
    return with_lanes(scalar_type(out, dtype), lanes);
}

LLVMValueRef emit_integer(const emitter *out, dg_dtype dtype, int64_t value)
{
    LLVMTypeRef type = scalar_type(out, dtype);
    uint64_t used_bits = UINT64_MAX >> (64 - LLVMGetIntTypeWidth(type));
    return LLVMConstInt(type, (uint64_t)value & used_bits, false);
}

static LLVMValueRef lane_numbers(const emitter *out, dg_dtype dtype, int lanes)
{
    LLVMValueRef elements[MAX_LANES];
    for (int i = 0; i < lanes; i++)
        elements[i] = emit_integer(out, dtype, i);
    return LLVMConstVector(elements, (unsigned)lanes);
}

static LLVMValueRef emit_constant(const emitter *out, const loop_value *value)
{
    LLVMValueRef elements[MAX_LANES];
    elements[0] = loop_is_float(value->dtype)
                      ? LLVMConstReal(scalar_type(out, value->dtype), loop_const_number(value))
                      : emit_integer(out, value->dtype, value->bits);
    for (int i = 1; i < value->lanes; i++)
        elements[i] = elements[0];
    return value->lanes > 1 ? LLVMConstVector(elements, (unsigned)value->lanes) : elements[0];
}

LLVMValueRef emit_intrinsic(const emitter *out, const char *name, LLVMTypeRef first,
                            LLVMTypeRef second)
{
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    ENSURE(id != 0);
    LLVMTypeRef overloads[] = {first, second};
    return LLVMGetIntrinsicDeclaration(out->module, id, overloads,
                                       (first != NULL) + (second != NULL));
}

LLVMValueRef emit_direct_call(const emitter *out, LLVMValueRef callee, LLVMValueRef *arguments)
{
    return LLVMBuildCall2(out->code, LLVMGlobalGetValueType(callee), callee, arguments,
                          LLVMCountParams(callee), "");
}

static LLVMValueRef call_on_operands(const emitter *out, const loop_value *value, const char *name)
{
    LLVMValueRef arguments[LOOP_MAX_OPERANDS];
    for (int i = 0; i < value->operand_count; i++)
        arguments[i] = operand(out, value, i);
    return emit_direct_call(out, emit_intrinsic(out, name, type_of(out, value->operands[0]), NULL),
                            arguments);
}

LLVMValueRef emit_lane_of(const emitter *out, const loop_value *value, int lane)
{
    LLVMValueRef whole = out->values[value->id];
    if (value->lanes == 1)
        return whole;
    return LLVMBuildExtractElement(out->code, whole, emit_integer(out, DG_INT32, lane), "");
}

LLVMValueRef emit_with_lane(const emitter *out, LLVMValueRef whole, int lane, LLVMValueRef part)
{
    if (LLVMGetTypeKind(LLVMTypeOf(whole)) != LLVMVectorTypeKind)
        return part;
    return LLVMBuildInsertElement(out->code, whole, part, emit_integer(out, DG_INT32, lane), "");
}

/* The second operand's lanes are numbered after the first's. */
static int source_lane(const loop_value *shuffle, int lane)
{
    int bits = (int)shuffle->bits;
    if (shuffle->op == LOOP_SPLAT)
        return 0;
    if (shuffle->op == LOOP_ALTERNATE)
        return 2 * lane + (2 * lane >= shuffle->lanes);
    if (shuffle->op == LOOP_DEINTERLEAVE)
        return lane - lane % (4 * bits) + lane % 4 * bits + lane / 4 % bits;
    if (shuffle->op == LOOP_ZIP) {
        int operand_lanes = shuffle->operands[0]->lanes;
        int piece = 16 / (int)dg_dtype_size(shuffle->dtype);
        int zipped =
            (lane / piece * (2 * operand_lanes / shuffle->lanes) + bits) * piece + lane % piece;
        return zipped / 2 + lane % 2 * operand_lanes;
    }
    if (shuffle->op != LOOP_INTERLEAVE)
        return (lane + bits) % shuffle->operands[0]->lanes;
    int width = abs(bits);
    return (lane & width ? shuffle->lanes : 0) + (bits < 0 ? lane | width : lane & ~width);
}

static LLVMValueRef emit_shuffle(const emitter *out, const loop_value *value, LLVMValueRef first)
{
    LLVMValueRef picked[MAX_LANES];
    for (int lane = 0; lane < value->lanes; lane++)
        picked[lane] = emit_integer(out, DG_INT32, source_lane(value, lane));
    LLVMValueRef second =
        value->operand_count > 1 ? operand(out, value, 1) : LLVMGetPoison(LLVMTypeOf(first));
    return LLVMBuildShuffleVector(out->code, first, second,
                                  LLVMConstVector(picked, (unsigned)value->lanes), "");
}

static LLVMValueRef emit_library(const emitter *out, const loop_value *value)
{
    LLVMValueRef callee = LLVMGetNamedFunction(out->module, value->name);
    LLVMTypeRef real = scalar_type(out, value->dtype);
    if (!callee)
        callee = LLVMAddFunction(out->module, value->name,
                                 LLVMFunctionType(real, (LLVMTypeRef[]){real, real},
                                                  (unsigned)value->operand_count, false));
    LLVMValueRef result = LLVMGetPoison(type_of(out, value));
    for (int lane = 0; lane < value->lanes; lane++) {
        LLVMValueRef arguments[LOOP_MAX_OPERANDS];
        for (int i = 0; i < value->operand_count; i++)
            arguments[i] = emit_lane_of(out, value->operands[i], lane);
        result = emit_with_lane(out, result, lane, emit_direct_call(out, callee, arguments));
    }
    return result;
}

/* The choices are for a first operand that is float, signed and unsigned. */
static int by_kind(const loop_value *value, const int choices[3])
{
    dg_dtype dtype = value->operands[0]->dtype;
    if (loop_is_float(dtype))
        return choices[0];
    return dtype_is_signed(dtype) ? choices[1] : choices[2];
}

static LLVMValueRef emit_binary(const emitter *out, const loop_value *value)
{
    static const int codes[][3] = {
        [LOOP_ADD] = {LLVMFAdd, LLVMAdd, LLVMAdd},
        [LOOP_SUB] = {LLVMFSub, LLVMSub, LLVMSub},
        [LOOP_MUL] = {LLVMFMul, LLVMMul, LLVMMul},
        [LOOP_DIV] = {LLVMFDiv, LLVMSDiv, LLVMUDiv},
        [LOOP_REM] = {0, LLVMSRem, LLVMURem},
        [LOOP_AND] = {0, LLVMAnd, LLVMAnd},
        [LOOP_OR] = {0, LLVMOr, LLVMOr},
        [LOOP_XOR] = {0, LLVMXor, LLVMXor},
        [LOOP_SHL] = {0, LLVMShl, LLVMShl},
        [LOOP_SHR] = {0, LLVMAShr, LLVMLShr},
        [LOOP_EQ] = {LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ},
        [LOOP_NE] = {LLVMRealUNE, LLVMIntNE, LLVMIntNE},
        [LOOP_LT] = {LLVMRealOLT, LLVMIntSLT, LLVMIntULT},
        [LOOP_LE] = {LLVMRealOLE, LLVMIntSLE, LLVMIntULE},
    };
    ENSURE(value->op >= LOOP_ADD && value->op <= LOOP_LE);
    int code = by_kind(value, codes[value->op]);
    ENSURE(code != 0);
    LLVMValueRef a = operand(out, value, 0);
    LLVMValueRef b = operand(out, value, 1);
    if (value->op < LOOP_EQ)
        return LLVMBuildBinOp(out->code, (LLVMOpcode)code, a, b, "");
    if (loop_is_float(value->operands[0]->dtype))
        return LLVMBuildFCmp(out->code, (LLVMRealPredicate)code, a, b, "");
    return LLVMBuildICmp(out->code, (LLVMIntPredicate)code, a, b, "");
}

static LLVMValueRef emit_convert(const emitter *out, const loop_value *value)
{
    dg_dtype from = value->operands[0]->dtype;
    LLVMValueRef x = operand(out, value, 0);
    LLVMTypeRef type = type_of(out, value);
    if (from == LOOP_POINTER)
        return LLVMBuildPtrToInt(out->code, x, type, "");
    if (from == DG_FLOAT16 || value->dtype == DG_FLOAT16) {
        LLVMTypeRef half = with_lanes(LLVMHalfTypeInContext(out->context), value->lanes);
        return from == DG_FLOAT16
                   ? LLVMBuildFPExt(out->code, LLVMBuildBitCast(out->code, x, half, ""), type, "")
                   : LLVMBuildBitCast(out->code, LLVMBuildFPTrunc(out->code, x, half, ""), type,
                                      "");
    }
    if (loop_is_float(from) && loop_is_float(value->dtype))
        return LLVMBuildFPCast(out->code, x, type, "");
    if (loop_is_float(from)) {
        const char *name = dtype_is_signed(value->dtype) ? "llvm.fptosi.sat" : "llvm.fptoui.sat";
        return emit_direct_call(out, emit_intrinsic(out, name, type, LLVMTypeOf(x)), &x);
    }
    if (loop_is_float(value->dtype))
        return LLVMBuildCast(out->code, dtype_is_signed(from) ? LLVMSIToFP : LLVMUIToFP, x, type,
                             "");
    return LLVMBuildIntCast2(out->code, x, type, dtype_is_signed(from), "");
}

static LLVMValueRef emit_call(const emitter *out, const loop_value *value)
{
    LLVMValueRef arguments[LOOP_MAX_OPERANDS];
    LLVMTypeRef types[LOOP_MAX_OPERANDS];
    unsigned count = (unsigned)value->operand_count - 1;
    for (unsigned i = 0; i < count; i++) {
        arguments[i] = operand(out, value, 1 + (int)i);
        types[i] = LLVMTypeOf(arguments[i]);
    }
    return LLVMBuildCall2(out->code, LLVMFunctionType(type_of(out, value), types, count, false),
                          operand(out, value, 0), arguments, count, "");
}

static LLVMValueRef emit_any(const emitter *out, const loop_value *value)
{
    LLVMTypeRef bits = LLVMIntTypeInContext(out->context, (unsigned)value->operands[0]->lanes);
    return LLVMBuildICmp(out->code, LLVMIntNE,
                         LLVMBuildBitCast(out->code, operand(out, value, 0), bits, ""),
                         LLVMConstNull(bits), "");
}

/* Passes the mask through empty inline assembly, since LLVM would see through a freeze. */
static LLVMValueRef hide_mask(const emitter *out, LLVMValueRef mask)
{
    LLVMTypeRef bits = LLVMIntTypeInContext(out->context, LLVMGetVectorSize(LLVMTypeOf(mask)));
    LLVMTypeRef type = LLVMInt64TypeInContext(out->context);
    LLVMTypeRef signature = LLVMFunctionType(type, &type, 1, false);
    LLVMValueRef nothing = LLVMGetInlineAsm(signature, "", 0, "=r,0", strlen("=r,0"), false, false,
                                            LLVMInlineAsmDialectATT, false);
    LLVMValueRef word =
        LLVMBuildZExt(out->code, LLVMBuildBitCast(out->code, mask, bits, ""), type, "");
    word = LLVMBuildCall2(out->code, signature, nothing, &word, 1, "");
    return LLVMBuildBitCast(out->code, LLVMBuildTrunc(out->code, word, bits, ""), LLVMTypeOf(mask),
                            "");
}

LLVMValueRef emit_value(const emitter *out, const loop_value *value)
{
    static const char *const intrinsics[LOOP_OP_COUNT] = {
        [LOOP_ABS] = "llvm.fabs",        [LOOP_SQRT] = "llvm.sqrt",  [LOOP_FLOOR] = "llvm.floor",
        [LOOP_CEIL] = "llvm.ceil",       [LOOP_ROUND] = "llvm.rint", [LOOP_FMA] = "llvm.fmuladd",
        [LOOP_MAXIMUM] = "llvm.maximum",
    };
    if (intrinsics[value->op])
        return call_on_operands(out, value, intrinsics[value->op]);
    LLVMValueRef first = value->operand_count > 0 ? operand(out, value, 0) : NULL;
    LLVMTypeRef type = type_of(out, value);
    switch (value->op) {
    case LOOP_CONST:
        return emit_constant(out, value);
    case LOOP_PARAMETER:
        return LLVMGetParam(out->function, (unsigned)value->bits);
    case LOOP_LANE:
        return lane_numbers(out, value->dtype, value->lanes);
    case LOOP_SPLAT:
        return emit_shuffle(out, value, emit_with_lane(out, LLVMGetPoison(type), 0, first));
    case LOOP_ROTATE:
    case LOOP_PART:
    case LOOP_DEINTERLEAVE:
    case LOOP_INTERLEAVE:
    case LOOP_ZIP:
    case LOOP_ALTERNATE:
        return emit_shuffle(out, value, first);
    case LOOP_EXTRACT:
        return emit_lane_of(out, value->operands[0], (int)value->bits);
    case LOOP_ANY:
        return emit_any(out, value);
    case LOOP_ADD_OVERFLOWS:
        return LLVMBuildExtractValue(
            out->code, call_on_operands(out, value, "llvm.sadd.with.overflow"), 1, "");
    case LOOP_MUL_OVERFLOWS:
        return LLVMBuildExtractValue(
            out->code, call_on_operands(out, value, "llvm.smul.with.overflow"), 1, "");
    case LOOP_NEG:
        return LLVMBuildFNeg(out->code, first, "");
    case LOOP_LIBRARY:
        return emit_library(out, value);
    case LOOP_DOT:
        return emit_dot(out, value);
    case LOOP_BYTE_DOT:
    case LOOP_SIGNED_BYTE_DOT:
        return emit_byte_dot(out, value);
    case LOOP_SELECT:
        return LLVMBuildSelect(out->code, first, operand(out, value, 1), operand(out, value, 2),
                               "");
    case LOOP_CONVERT:
        return emit_convert(out, value);
    case LOOP_TRUNCATE:
        return LLVMBuildFPToSI(out->code, first, type, "");
    case LOOP_BITCAST:
        return LLVMBuildBitCast(out->code, first, type, "");
    case LOOP_OPAQUE:
        return value->dtype == DG_BOOL ? hide_mask(out, first)
                                       : LLVMBuildFreeze(out->code, first, "");
    case LOOP_ADDRESS:
    case LOOP_LOAD:
    case LOOP_GATHER:
    case LOOP_STORE:
    case LOOP_PREFETCH:
        return emit_memory_value(out, value);
    case LOOP_VARIABLE:
        return LLVMBuildAlloca(out->entry, type, "");
    case LOOP_GET:
        return LLVMBuildLoad2(out->code, type, first, "");
    case LOOP_SET:
        return LLVMBuildStore(out->code, operand(out, value, 1), first);
    case LOOP_CALL:
        return emit_call(out, value);
    case LOOP_RETURN:
        return LLVMBuildRet(out->code, first);
    default:
        return value->op >= LOOP_THREAD ? emit_gpu_value(out, value) : emit_binary(out, value);
    }
}
