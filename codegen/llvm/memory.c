/* Addresses, loads and stores. */
#include "codegen/llvm/emitter.h"

static LLVMTypeRef memory_type(const emitter *out, dg_dtype dtype, int lanes)
{
    return emit_type(out, dtype == DG_BOOL ? DG_UINT8 : dtype, lanes);
}

static LLVMValueRef offset_pointer(const emitter *out, LLVMValueRef pointer, size_t element_bytes,
                                   LLVMValueRef offset)
{
    LLVMTypeRef element = LLVMIntTypeInContext(out->context, 8 * (unsigned)element_bytes);
    return LLVMBuildGEP2(out->code, element, pointer, &offset, 1, "");
}

static LLVMValueRef with_alignment(const emitter *out, LLVMValueRef access,
                                   const loop_value *pointer, dg_dtype dtype, int lanes)
{
    LLVMSetAlignment(access, out->zero_bits ? emit_gpu_alignment(out, pointer, dtype, lanes) : 1);
    return access;
}

/* Before LLVM 22, these two intrinsics take an alignment after the pointer. */
static LLVMValueRef masked_access(const emitter *out, LLVMTypeRef type, LLVMValueRef pointer,
                                  LLVMValueRef mask, LLVMValueRef stored)
{
    LLVMValueRef callee = emit_intrinsic(out, stored ? "llvm.masked.store" : "llvm.masked.load",
                                         type, LLVMTypeOf(pointer));
    LLVMValueRef arguments[4];
    int count = 0;
    if (stored)
        arguments[count++] = stored;
    arguments[count++] = pointer;
    if (LLVMCountParams(callee) == 4)
        arguments[count++] = emit_integer(out, DG_INT32, 1);
    arguments[count++] = mask;
    if (!stored)
        arguments[count] = LLVMConstNull(type);
    return emit_direct_call(out, callee, arguments);
}

/* Lane by lane, which is as fast as the gather instructions on most CPUs. */
static LLVMValueRef gather(const emitter *out, const loop_value *value, LLVMTypeRef type)
{
    LLVMValueRef result = LLVMGetPoison(type);
    for (int lane = 0; lane < value->lanes; lane++) {
        LLVMValueRef pointer =
            offset_pointer(out, operand(out, value, 0), dg_dtype_size(value->dtype),
                           emit_lane_of(out, value->operands[1], lane));
        LLVMValueRef element = with_alignment(
            out, LLVMBuildLoad2(out->code, memory_type(out, value->dtype, 1), pointer, ""),
            value->operands[0], value->dtype, 1);
        result = emit_with_lane(out, result, lane, element);
    }
    return result;
}

static LLVMValueRef emit_load(const emitter *out, const loop_value *value)
{
    LLVMTypeRef type = memory_type(out, value->dtype, value->lanes);
    LLVMValueRef loaded = NULL;
    if (value->op == LOOP_GATHER)
        loaded = gather(out, value, type);
    else if (value->operand_count > 1)
        loaded = masked_access(out, type, operand(out, value, 0), operand(out, value, 1), NULL);
    else
        loaded = with_alignment(out, LLVMBuildLoad2(out->code, type, operand(out, value, 0), ""),
                                value->operands[0], value->dtype, value->lanes);
    if (value->dtype == DG_BOOL)
        return LLVMBuildICmp(out->code, LLVMIntNE, loaded, LLVMConstNull(type), "");
    return out->zero_bits && value->dtype == LOOP_POINTER ? emit_global_pointer(out, loaded)
                                                          : loaded;
}

static LLVMValueRef emit_store(const emitter *out, const loop_value *value)
{
    const loop_value *stored = value->operands[1];
    LLVMTypeRef type = memory_type(out, stored->dtype, stored->lanes);
    LLVMValueRef bits = operand(out, value, 1);
    if (stored->dtype == DG_BOOL)
        bits = LLVMBuildZExt(out->code, bits, type, "");
    if (value->operand_count > 2)
        return masked_access(out, type, operand(out, value, 0), operand(out, value, 2), bits);
    return with_alignment(out, LLVMBuildStore(out->code, bits, operand(out, value, 0)),
                          value->operands[0], stored->dtype, stored->lanes);
}

static LLVMValueRef emit_prefetch(const emitter *out, LLVMValueRef pointer)
{
    enum {
        FOR_READING = 0,
        LOCALITY_L2 = 2,
        DATA = 1
    };
    LLVMValueRef arguments[] = {pointer, emit_integer(out, DG_INT32, FOR_READING),
                                emit_integer(out, DG_INT32, LOCALITY_L2),
                                emit_integer(out, DG_INT32, DATA)};
    return emit_direct_call(out, emit_intrinsic(out, "llvm.prefetch", LLVMTypeOf(pointer), NULL),
                            arguments);
}

LLVMValueRef emit_memory_value(const emitter *out, const loop_value *value)
{
    switch (value->op) {
    case LOOP_ADDRESS:
        return offset_pointer(out, operand(out, value, 0), (size_t)value->bits,
                              operand(out, value, 1));
    case LOOP_STORE:
        return emit_store(out, value);
    case LOOP_PREFETCH:
        return emit_prefetch(out, operand(out, value, 0));
    default:
        return emit_load(out, value);
    }
}
