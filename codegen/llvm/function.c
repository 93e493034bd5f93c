/* A function's signature, loops and branches. */
#include <string.h>

#include "base/error.h"
#include "codegen/llvm/emitter.h"

static void emit_block(const emitter *out, const loop_block *block);

static LLVMBasicBlockRef new_block(const emitter *out, const char *name)
{
    return LLVMAppendBasicBlockInContext(out->context, out->function, name);
}

static bool has_returned(const emitter *out)
{
    return LLVMGetBasicBlockTerminator(LLVMGetInsertBlock(out->code)) != NULL;
}

static void continue_at(const emitter *out, LLVMBasicBlockRef after)
{
    LLVMMoveBasicBlockAfter(after, LLVMGetInsertBlock(out->code));
    LLVMPositionBuilderAtEnd(out->code, after);
}

static void emit_if(const emitter *out, const loop_value *header)
{
    if (header->operands[0]->op == LOOP_CONST) {
        if (header->operands[0]->bits)
            emit_block(out, header->body);
        return;
    }
    LLVMBasicBlockRef body = new_block(out, "then");
    LLVMBasicBlockRef after = new_block(out, "after");
    LLVMBuildCondBr(out->code, operand(out, header, 0), body, after);
    LLVMPositionBuilderAtEnd(out->code, body);
    emit_block(out, header->body);
    if (!has_returned(out))
        LLVMBuildBr(out->code, after);
    continue_at(out, after);
}

static void emit_for(const emitter *out, const loop_value *header)
{
    LLVMValueRef begin = operand(out, header, 0);
    if (header->tag == LOOP_PARALLEL) {
        out->values[header->id] = begin;
        emit_block(out, header->body);
        return;
    }
    LLVMValueRef end = operand(out, header, 1);
    LLVMBasicBlockRef before = LLVMGetInsertBlock(out->code);
    LLVMBasicBlockRef body = new_block(out, header->tag == LOOP_VECTOR ? "vector" : "serial");
    LLVMBasicBlockRef after = new_block(out, "after");
    LLVMBuildCondBr(out->code, LLVMBuildICmp(out->code, LLVMIntSLT, begin, end, ""), body, after);
    LLVMPositionBuilderAtEnd(out->code, body);
    LLVMValueRef index = out->values[header->id] = LLVMBuildPhi(out->code, LLVMTypeOf(begin), "");
    emit_block(out, header->body);
    LLVMValueRef next =
        LLVMBuildNSWAdd(out->code, index, emit_integer(out, DG_INT64, header->bits), "");
    if (out->hides_indices)
        next = LLVMBuildFreeze(out->code, next, "");
    LLVMBuildCondBr(out->code, LLVMBuildICmp(out->code, LLVMIntSLT, next, end, ""), body, after);
    LLVMAddIncoming(index, (LLVMValueRef[]){begin, next},
                    (LLVMBasicBlockRef[]){before, LLVMGetInsertBlock(out->code)}, 2);
    continue_at(out, after);
}

static void emit_block(const emitter *out, const loop_block *block)
{
    for (int i = 0; i < block->values.count; i++) {
        const loop_value *value = block->values.items[i];
        emit_note_zero_bits(out, value);
        if (value->op == LOOP_FOR)
            emit_for(out, value);
        else if (value->op == LOOP_IF)
            emit_if(out, value);
        else
            out->values[value->id] = emit_value(out, value);
    }
}

static LLVMValueRef declare(const emitter *out, const llvm_source *source)
{
    const loop_function *fn = source->function;
    LLVMTypeRef *types = ARENA_ARRAY(scratch(), LLVMTypeRef, fn->parameters.count);
    for (int i = 0; i < fn->parameters.count; i++)
        types[i] = type_of(out, fn->parameters.items[i]);
    LLVMValueRef function =
        LLVMAddFunction(out->module, source->name,
                        LLVMFunctionType(emit_type(out, fn->result, 1), types,
                                         (unsigned)fn->parameters.count, false));
    unsigned nounwind = LLVMGetEnumAttributeKindForName("nounwind", strlen("nounwind"));
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(out->context, nounwind, 0));
    return function;
}

static void dispose_builder(void *builder)
{
    LLVMDisposeBuilder(builder);
}

static LLVMBuilderRef new_builder(const emitter *out, LLVMBasicBlockRef block)
{
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(out->context);
    arena_defer(scratch(), dispose_builder, builder);
    LLVMPositionBuilderAtEnd(builder, block);
    return builder;
}

void llvm_emit(LLVMModuleRef module, const llvm_source *source)
{
    emitter out = {.module = module, .context = LLVMGetModuleContext(module)};
    out.values = ARENA_ARRAY(scratch(), LLVMValueRef, source->function->value_count);
    out.hides_indices = source->function->hides_indices;
    out.function = declare(&out, source);
    if (source->function->is_gpu_kernel) {
        out.zero_bits = ARENA_ARRAY(scratch(), int, source->function->value_count);
        emit_gpu_signature(&out, source->function);
    }
    out.entry = new_builder(&out, new_block(&out, "variables"));
    LLVMBasicBlockRef start = new_block(&out, "start");
    out.code = new_builder(&out, start);
    emit_block(&out, source->function->body);
    if (!has_returned(&out))
        LLVMBuildRetVoid(out.code);
    LLVMBuildBr(out.entry, start);
}
