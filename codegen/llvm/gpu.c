/* What only GPU kernels have: their signature, NVVM's intrinsics, and proven alignment. */
#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "codegen/llvm/emitter.h"
#include "runtime/abi.h"

#define GLOBAL_SPACE 1
#define SHARED_SPACE 3
#define ALIGNMENT_BITS __builtin_ctz(RT_GPU_ALIGNMENT)
#define LAST_WARP_MEMBER 31

static unsigned attribute_kind(const char *name)
{
    return LLVMGetEnumAttributeKindForName(name, strlen(name));
}

/* LLVM reads a bound from an attribute since version 21, and before that from an annotation. */
static void add_launch_bound(const emitter *out, const char *attribute, const char *annotation,
                             int bound)
{
    LLVMAddTargetDependentFunctionAttr(out->function, attribute,
                                       arena_format(scratch(), "%d", bound));
    LLVMMetadataRef parts[] = {LLVMValueAsMetadata(out->function),
                               LLVMMDStringInContext2(out->context, annotation, strlen(annotation)),
                               LLVMValueAsMetadata(emit_integer(out, DG_INT32, bound))};
    LLVMMetadataRef node = LLVMMDNodeInContext2(out->context, parts, COUNT_OF(parts));
    LLVMAddNamedMetadataOperand(out->module, "nvvm.annotations",
                                LLVMMetadataAsValue(out->context, node));
}

void emit_gpu_signature(const emitter *out, const loop_function *fn)
{
    LLVMSetFunctionCallConv(out->function, LLVMPTXKernelCallConv);
    LLVMTypeRef arguments = LLVMArrayType2(LLVMInt64TypeInContext(out->context),
                                           (uint64_t)int_max(fn->argument_count, 1));
    LLVMAddAttributeAtIndex(
        out->function, 1,
        LLVMCreateTypeAttribute(out->context, attribute_kind("byval"), arguments));
    LLVMAddAttributeAtIndex(
        out->function, 1,
        LLVMCreateEnumAttribute(out->context, attribute_kind("align"), sizeof(int64_t)));
    add_launch_bound(out, "nvvm.maxntid", "maxntidx", fn->threads);
    const char *needs =
        arena_format(scratch(), RT_GPU_NEEDS, fn->threads, fn->shared_bytes, fn->uses_partials);
    LLVMAppendModuleInlineAsm(out->module, needs, strlen(needs));
    /* Otherwise the assembler may spill registers, to fit more blocks on a multiprocessor. */
    add_launch_bound(out, "nvvm.minctasm", "minctasm", 1);
}

static LLVMValueRef word(const emitter *out, uint32_t value)
{
    return LLVMConstInt(LLVMInt32TypeInContext(out->context), value, false);
}

static LLVMValueRef call_named(const emitter *out, const char *name, LLVMValueRef *arguments)
{
    return emit_direct_call(out, emit_intrinsic(out, name, NULL, NULL), arguments);
}

static LLVMValueRef in_space(const emitter *out, LLVMValueRef pointer, unsigned space)
{
    return LLVMBuildAddrSpaceCast(out->code, pointer, LLVMPointerTypeInContext(out->context, space),
                                  "");
}

LLVMValueRef emit_global_pointer(const emitter *out, LLVMValueRef pointer)
{
    return in_space(out, in_space(out, pointer, GLOBAL_SPACE), 0);
}

static LLVMValueRef emit_shared(const emitter *out, int64_t bytes)
{
    const char *name = arena_format(scratch(), "shared_%d", (int)bytes);
    LLVMValueRef memory = LLVMGetNamedGlobal(out->module, name);
    if (!memory) {
        LLVMTypeRef type = LLVMArrayType2(LLVMInt8TypeInContext(out->context), (uint64_t)bytes);
        memory = LLVMAddGlobalInAddressSpace(out->module, type, name, SHARED_SPACE);
        LLVMSetAlignment(memory, RT_GPU_ALIGNMENT);
        if (bytes > 0) {
            LLVMSetInitializer(memory, LLVMGetUndef(type));
            LLVMSetLinkage(memory, LLVMInternalLinkage);
        }
    }
    return in_space(out, memory, 0);
}

/* Before LLVM 21 this intrinsic is llvm.nvvm.barrier0. */
static LLVMValueRef emit_barrier(const emitter *out)
{
    static const char name[] = "llvm.nvvm.barrier.cta.sync.aligned.all";
    return call_named(out, LLVMLookupIntrinsicID(name, strlen(name)) ? name : "llvm.nvvm.barrier0",
                      (LLVMValueRef[]){word(out, 0)});
}

static LLVMValueRef fields_as_lanes(const emitter *out, const loop_value *value,
                                    LLVMValueRef fields)
{
    LLVMValueRef vector = LLVMGetPoison(type_of(out, value));
    for (int i = 0; i < value->lanes; i++)
        vector = emit_with_lane(out, vector, i,
                                LLVMBuildExtractValue(out->code, fields, (unsigned)i, ""));
    return vector;
}

static LLVMValueRef emit_mma(const emitter *out, const loop_value *value)
{
    static const char *const names[DTYPE_COUNT] = {
        [DG_FLOAT16] = "llvm.nvvm.mma.m16n8k16.row.col.f32.f32",
        [DG_BFLOAT16] = "llvm.nvvm.mma.m16n8k16.row.col.bf16",
        [DG_FLOAT32] = "llvm.nvvm.mma.m16n8k8.row.col.tf32"};
    LLVMValueRef callee = emit_intrinsic(out, names[value->bits], NULL, NULL);
    LLVMValueRef arguments[LOOP_MMA_OPERANDS];
    for (int i = 0; i < LOOP_MMA_WORDS; i++) {
        LLVMValueRef bits = operand(out, value, i);
        if (value->bits == DG_FLOAT32) {
            bits = LLVMBuildBitCast(out->code, bits, LLVMFloatTypeInContext(out->context), "");
            bits = call_named(out, "llvm.nvvm.f2tf32.rna", &bits);
        }
        arguments[i] = LLVMBuildBitCast(out->code, bits, LLVMTypeOf(LLVMGetParam(callee, 0)), "");
    }
    for (int i = LOOP_MMA_WORDS; i < LOOP_MMA_OPERANDS; i++)
        arguments[i] = operand(out, value, i);
    return fields_as_lanes(out, value, emit_direct_call(out, callee, arguments));
}

static LLVMValueRef emit_matrices(const emitter *out, const loop_value *value)
{
    LLVMValueRef row = in_space(out, operand(out, value, 0), SHARED_SPACE);
    const char *name = value->bits ? "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.trans.b16"
                                   : "llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.b16";
    return fields_as_lanes(
        out, value, emit_direct_call(out, emit_intrinsic(out, name, LLVMTypeOf(row), NULL), &row));
}

static LLVMValueRef emit_packed(const emitter *out, const loop_value *value)
{
    const char *name =
        value->bits == DG_FLOAT16 ? "llvm.nvvm.ff2f16x2.rn" : "llvm.nvvm.ff2bf16x2.rn";
    LLVMValueRef pair =
        call_named(out, name, (LLVMValueRef[]){operand(out, value, 1), operand(out, value, 0)});
    return LLVMBuildBitCast(out->code, pair, type_of(out, value), "");
}

/* Before LLVM 22 this intrinsic has a separate name for each type. */
static LLVMValueRef emit_exp2(const emitter *out, LLVMValueRef x)
{
    static const char name[] = "llvm.nvvm.ex2.approx.ftz";
    if (!LLVMLookupIntrinsicID(name, strlen(name)))
        return call_named(out, "llvm.nvvm.ex2.approx.ftz.f", &x);
    return emit_direct_call(out, emit_intrinsic(out, name, LLVMTypeOf(x), NULL), &x);
}

static LLVMValueRef emit_coordinate(const emitter *out, const char *name)
{
    return LLVMBuildZExt(out->code, call_named(out, name, NULL),
                         LLVMInt64TypeInContext(out->context), "");
}

LLVMValueRef emit_gpu_value(const emitter *out, const loop_value *value)
{
    switch (value->op) {
    case LOOP_THREAD:
        return emit_coordinate(out, "llvm.nvvm.read.ptx.sreg.tid.x");
    case LOOP_BLOCK:
        return emit_coordinate(out, "llvm.nvvm.read.ptx.sreg.ctaid.x");
    case LOOP_SHARED:
        return emit_shared(out, value->bits);
    case LOOP_BARRIER:
        return emit_barrier(out);
    case LOOP_WARP_SHUFFLE:
        return call_named(out, "llvm.nvvm.shfl.sync.idx.i32",
                          (LLVMValueRef[]){word(out, UINT32_MAX), operand(out, value, 0),
                                           operand(out, value, 1), word(out, LAST_WARP_MEMBER)});
    case LOOP_ASYNC_COPY:
        return call_named(out, "llvm.nvvm.cp.async.cg.shared.global.16.s",
                          (LLVMValueRef[]){in_space(out, operand(out, value, 0), SHARED_SPACE),
                                           in_space(out, operand(out, value, 1), GLOBAL_SPACE),
                                           operand(out, value, 2)});
    case LOOP_COMMIT_COPIES:
        return call_named(out, "llvm.nvvm.cp.async.commit.group", NULL);
    case LOOP_AWAIT_COPIES:
        return call_named(out, "llvm.nvvm.cp.async.wait.group",
                          (LLVMValueRef[]){word(out, (uint32_t)value->bits)});
    case LOOP_LOAD_MATRICES:
        return emit_matrices(out, value);
    case LOOP_PACK_HALVES:
        return emit_packed(out, value);
    case LOOP_APPROX_EXP2:
        return emit_exp2(out, operand(out, value, 0));
    default:
        return emit_mma(out, value);
    }
}

static int64_t zero_bits_of_number(int64_t number)
{
    return number == 0 ? ALIGNMENT_BITS : __builtin_ctzll((uint64_t)number);
}

static int64_t find_zero_bits(const emitter *out, const loop_value *value)
{
    int64_t known[3] = {0};
    for (int i = 0; i < value->operand_count && i < 3; i++)
        known[i] = out->zero_bits[value->operands[i]->id];
    switch (value->op) {
    case LOOP_CONST:
        return zero_bits_of_number(value->bits);
    case LOOP_PARAMETER:
    case LOOP_LOAD:
    case LOOP_SHARED:
        return value->dtype == LOOP_POINTER ? ALIGNMENT_BITS : 0;
    case LOOP_ADD:
    case LOOP_SUB:
    case LOOP_REM:
    case LOOP_OR:
    case LOOP_XOR:
        return int_min(known[0], known[1]);
    case LOOP_MUL:
        return known[0] + known[1];
    case LOOP_AND:
        return int_max(known[0], known[1]);
    case LOOP_CONVERT:
        return known[0];
    case LOOP_SELECT:
        return int_min(known[1], known[2]);
    case LOOP_ADDRESS:
        return int_min(known[0], known[1] + zero_bits_of_number(value->bits));
    case LOOP_FOR:
        return int_min(known[0], zero_bits_of_number(value->bits));
    default:
        return 0;
    }
}

void emit_note_zero_bits(const emitter *out, const loop_value *value)
{
    if (out->zero_bits && !loop_is_float(value->dtype))
        out->zero_bits[value->id] = (int)int_min(find_zero_bits(out, value), ALIGNMENT_BITS);
}

unsigned emit_gpu_alignment(const emitter *out, const loop_value *pointer, dg_dtype dtype,
                            int lanes)
{
    int64_t element = (int64_t)(dtype == LOOP_POINTER ? sizeof(int64_t) : dg_dtype_size(dtype));
    int64_t proven = (int64_t)1 << out->zero_bits[pointer->id];
    return (unsigned)int_max(element, int_min(proven, element * lanes));
}
