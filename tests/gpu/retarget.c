/* Turns a GPU kernel's LLVM IR into host code that calls the emulator. */
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>

#include "codegen/llvm/llvm.h"
#include "runtime/loader.h"
#include "tests/gpu/emulator.h"
#include "tests/support/testing.h"

#define MOST_WORDS 10

typedef struct rewriter {
    LLVMContextRef context;
    LLVMTargetDataRef layout;
    LLVMBuilderRef code;
    LLVMValueRef function;
    LLVMTypeRef word;
    LLVMValueRef words;
} rewriter;

static LLVMValueRef number(const rewriter *out, uint64_t value)
{
    return LLVMConstInt(out->word, value, false);
}

static void call_host(const rewriter *out, uintptr_t function, LLVMValueRef *words, unsigned count)
{
    LLVMTypeRef types[] = {out->word, out->word, out->word};
    LLVMValueRef callee =
        LLVMConstIntToPtr(number(out, function), LLVMPointerTypeInContext(out->context, 0));
    LLVMBuildCall2(out->code,
                   LLVMFunctionType(LLVMVoidTypeInContext(out->context), types, count, false),
                   callee, words, count, "");
}

static LLVMValueRef word_at(const rewriter *out, unsigned index)
{
    return LLVMBuildGEP2(out->code, out->word, out->words, (LLVMValueRef[]){number(out, index)}, 1,
                         "");
}

static void replace_intrinsic(const rewriter *out, LLVMValueRef call, const char *name)
{
    for (unsigned i = 0; i < LLVMGetNumArgOperands(call); i++)
        LLVMBuildStore(out->code, LLVMGetOperand(call, i), word_at(out, i));
    LLVMValueRef words = LLVMBuildPtrToInt(out->code, out->words, out->word, "");
    call_host(out, (uintptr_t)emulator_find_intrinsic(name), &words, 1);
    if (LLVMGetTypeKind(LLVMTypeOf(call)) != LLVMVoidTypeKind)
        LLVMReplaceAllUsesWith(call, LLVMBuildLoad2(out->code, LLVMTypeOf(call), out->words, ""));
    LLVMInstructionEraseFromParent(call);
}

static void check_access(const rewriter *out, LLVMValueRef access, LLVMValueRef pointer,
                         LLVMValueRef value)
{
    LLVMValueRef base = LLVMIsAGetElementPtrInst(pointer) ? LLVMGetOperand(pointer, 0) : pointer;
    if (base == LLVMGetParam(out->function, 0))
        return;
    LLVMValueRef words[] = {LLVMBuildPtrToInt(out->code, pointer, out->word, ""),
                            number(out, LLVMStoreSizeOfType(out->layout, LLVMTypeOf(value))),
                            number(out, LLVMGetAlignment(access))};
    call_host(out, (uintptr_t)emulator_check_access, words, COUNT_OF(words));
}

static void rewrite(const rewriter *out, LLVMValueRef instruction)
{
    static const char prefix[] = "llvm.nvvm.";
    LLVMPositionBuilderBefore(out->code, instruction);
    if (LLVMIsALoadInst(instruction)) {
        check_access(out, instruction, LLVMGetOperand(instruction, 0), instruction);
    } else if (LLVMIsAStoreInst(instruction)) {
        check_access(out, instruction, LLVMGetOperand(instruction, 1),
                     LLVMGetOperand(instruction, 0));
    } else if (LLVMIsACallInst(instruction)) {
        const char *name = LLVMGetValueName2(LLVMGetCalledValue(instruction), &(size_t){0});
        if (strncmp(name, prefix, strlen(prefix)) == 0)
            replace_intrinsic(out, instruction, name + strlen(prefix));
    }
}

/* Returns the bytes of those with a fixed size. */
static size_t place_shared_arrays(const rewriter *out, LLVMModuleRef module)
{
    size_t used = 0;
    for (LLVMValueRef array; (array = LLVMGetFirstGlobal(module)); LLVMDeleteGlobal(array)) {
        size_t bytes = LLVMStoreSizeOfType(out->layout, LLVMGlobalGetValueType(array));
        char *place = emulator_shared + (bytes > 0 ? used : EMULATED_STATIC_SHARED_BYTES);
        LLVMReplaceAllUsesWith(array,
                               LLVMConstIntToPtr(number(out, (uintptr_t)place), LLVMTypeOf(array)));
        used += bytes;
    }
    assert_true(used <= EMULATED_STATIC_SHARED_BYTES);
    return used;
}

/* Returns the number of arguments. */
static int make_callable(LLVMValueRef function)
{
    unsigned byval = LLVMGetEnumAttributeKindForName("byval", strlen("byval"));
    LLVMTypeRef array = LLVMGetTypeAttributeValue(LLVMGetEnumAttributeAtIndex(function, 1, byval));
    LLVMRemoveEnumAttributeAtIndex(function, 1, byval);
    LLVMSetFunctionCallConv(function, LLVMCCallConv);
    return (int)LLVMGetArrayLength2(array);
}

static LLVMTargetMachineRef host_machine(void)
{
    static LLVMTargetMachineRef machine;
    if (!machine) {
        llvm_target host = llvm_host(scratch());
        LLVMTargetRef target = NULL;
        assert_false(LLVMGetTargetFromTriple(host.triple, &target, NULL));
        machine = LLVMCreateTargetMachine(target, host.triple, host.cpu, host.features,
                                          LLVMCodeGenLevelNone, LLVMRelocPIC, LLVMCodeModelSmall);
    }
    return machine;
}

emulated_kernel emulator_compile(const char *ir)
{
    rewriter out = {LLVMContextCreate(), .layout = LLVMCreateTargetDataLayout(host_machine())};
    LLVMModuleRef module = NULL;
    assert_false(LLVMParseIRInContext(
        out.context, LLVMCreateMemoryBufferWithMemoryRange(ir, strlen(ir), "kernel", true), &module,
        NULL));
    LLVMSetTarget(module, llvm_host(scratch()).triple);
    LLVMSetModuleDataLayout(module, out.layout);
    out.function = LLVMGetNamedFunction(module, RT_ENTRY_NAME);
    out.word = LLVMInt64TypeInContext(out.context);
    out.code = LLVMCreateBuilderInContext(out.context);
    emulated_kernel kernel = {.argument_count = make_callable(out.function),
                              .static_shared_bytes = place_shared_arrays(&out, module)};
    LLVMBasicBlockRef block = LLVMGetEntryBasicBlock(out.function);
    LLVMPositionBuilderBefore(out.code, LLVMGetFirstInstruction(block));
    out.words = LLVMBuildAlloca(out.code, LLVMArrayType2(out.word, MOST_WORDS), "");
    for (; block; block = LLVMGetNextBasicBlock(block)) {
        for (LLVMValueRef next, each = LLVMGetFirstInstruction(block); each; each = next) {
            next = LLVMGetNextInstruction(each);
            rewrite(&out, each);
        }
    }

    LLVMMemoryBufferRef object = NULL;
    char *message = NULL;
    assert_false(LLVMTargetMachineEmitToMemoryBuffer(host_machine(), module, LLVMObjectFile,
                                                     &message, &object));
    kernel.code = rt_load_object(LLVMGetBufferStart(object), LLVMGetBufferSize(object));
    LLVMDisposeMemoryBuffer(object);
    LLVMDisposeBuilder(out.code);
    LLVMDisposeTargetData(out.layout);
    LLVMContextDispose(out.context);
    return kernel;
}
