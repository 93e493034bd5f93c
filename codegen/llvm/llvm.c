#include "codegen/llvm/llvm.h"

#include <pthread.h>
#include <string.h>

#include <llvm-c/Analysis.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include "base/build_id.h"
#include "base/error.h"
#include "codegen/llvm/emitter.h"

struct llvm_compiler {
    LLVMTargetMachineRef machine;
    const char *triple;
};

static void start_native_target(void)
{
    (void)LLVMInitializeNativeTarget();
    (void)LLVMInitializeNativeAsmPrinter();
}

static void start_all_targets(void)
{
    LLVMInitializeAllTargetInfos();
    LLVMInitializeAllTargets();
    LLVMInitializeAllTargetMCs();
    LLVMInitializeAllAsmPrinters();
}

static void dispose_message(void *message)
{
    LLVMDisposeMessage(message);
}

static const char *keep_message(arena *owner, char *message)
{
    if (message)
        arena_defer(owner, dispose_message, message);
    return message ? message : "";
}

llvm_target llvm_host(arena *owner)
{
    llvm_target host = {.triple = keep_message(owner, LLVMGetDefaultTargetTriple())};
    host.cpu = keep_message(owner, LLVMGetHostCPUName());
    host.features = keep_message(owner, LLVMGetHostCPUFeatures());
    return host;
}

static LLVMTargetRef find_target(const char *triple)
{
    static pthread_once_t native = PTHREAD_ONCE_INIT;
    static pthread_once_t all = PTHREAD_ONCE_INIT;
    pthread_once(&native, start_native_target);
    LLVMTargetRef target = NULL;
    if (LLVMGetTargetFromTriple(triple, &target, NULL)) {
        pthread_once(&all, start_all_targets);
        if (LLVMGetTargetFromTriple(triple, &target, NULL))
            raise_error(DG_ERROR_UNSUPPORTED, "this build of LLVM cannot compile for %s", triple);
    }
    return target;
}

static void dispose_machine(void *machine)
{
    LLVMDisposeTargetMachine(machine);
}

/* On x86 the default level only adds passes that take time and make these kernels no faster. */
static LLVMCodeGenOptLevel level_for(const llvm_target *target)
{
    if (target->skips_optimization)
        return LLVMCodeGenLevelNone;
    return strncmp(target->triple, "x86_64", strlen("x86_64")) == 0 ? LLVMCodeGenLevelLess
                                                                    : LLVMCodeGenLevelDefault;
}

llvm_compiler *llvm_compiler_new(arena *owner, const llvm_target *target)
{
    llvm_compiler *compiler = ARENA_NEW(owner, llvm_compiler);
    compiler->triple = arena_strdup(owner, target->triple);
    compiler->machine = LLVMCreateTargetMachine(find_target(target->triple), target->triple,
                                                target->cpu, target->features, level_for(target),
                                                LLVMRelocPIC, LLVMCodeModelSmall);
    if (!compiler->machine)
        raise_error(DG_ERROR_UNSUPPORTED, "LLVM cannot compile for the CPU %s", target->cpu);
    arena_defer(owner, dispose_machine, compiler->machine);
    return compiler;
}

static void dispose_context(void *context)
{
    LLVMContextDispose(context);
}

/* The module is freed with its context. */
static LLVMModuleRef new_module(const llvm_compiler *compiler)
{
    LLVMContextRef context = LLVMContextCreate();
    arena_defer(scratch(), dispose_context, context);
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext("dimguard", context);
    LLVMSetTarget(module, compiler->triple);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(compiler->machine);
    LLVMSetModuleDataLayout(module, layout);
    LLVMDisposeTargetData(layout);
    return module;
}

/* Invalid IR would crash the code generator. */
static void verify(LLVMModuleRef module)
{
    char *message = NULL;
    bool is_broken = LLVMVerifyModule(module, LLVMReturnStatusAction, &message);
    const char *faults = keep_message(scratch(), message);
    if (is_broken)
        raise_error(DG_ERROR_INTERNAL, "the generated LLVM IR is invalid: %s", faults);
}

/* The loop IR arrives optimised, and LLVM's usual passes would only double the time. */
static void promote_variables(const llvm_compiler *compiler, LLVMModuleRef module)
{
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(module, "mem2reg", compiler->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (error) {
        LLVMConsumeError(error);
        raise_error(DG_ERROR_INTERNAL, "LLVM lacks the pass mem2reg");
    }
}

static file_bytes keep_bytes(arena *owner, const char *bytes, size_t size)
{
    return (file_bytes){(const unsigned char *)arena_strndup(owner, bytes, size), size};
}

static void dispose_buffer(void *buffer)
{
    LLVMDisposeMemoryBuffer(buffer);
}

file_bytes llvm_compile(llvm_compiler *compiler, arena *owner, const llvm_source *sources,
                        int count, llvm_output output)
{
    CATCH(frame)
        raise_again();
    LLVMModuleRef module = new_module(compiler);
    for (int i = 0; i < count; i++)
        llvm_emit(module, &sources[i]);
    verify(module);
    promote_variables(compiler, module);
    if (output == LLVM_OUTPUT_IR) {
        const char *listing = keep_message(scratch(), LLVMPrintModuleToString(module));
        return keep_bytes(owner, listing, strlen(listing));
    }
    char *message = NULL;
    LLVMMemoryBufferRef buffer = NULL;
    if (LLVMTargetMachineEmitToMemoryBuffer(
            compiler->machine, module,
            output == LLVM_OUTPUT_OBJECT ? LLVMObjectFile : LLVMAssemblyFile, &message, &buffer))
        raise_error(DG_ERROR_INTERNAL, "LLVM could not generate code: %s",
                    keep_message(scratch(), message));
    arena_defer(scratch(), dispose_buffer, buffer);
    return keep_bytes(owner, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
}

digest llvm_fingerprint(llvm_compiler *compiler, const llvm_source *sources, int count)
{
    CATCH(frame)
        raise_again();
    LLVMModuleRef module = new_module(compiler);
    for (int i = 0; i < count; i++)
        llvm_emit(module, &sources[i]);
    LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(module);
    arena_defer(scratch(), dispose_buffer, bitcode);
    const char *cpu = keep_message(scratch(), LLVMGetTargetMachineCPU(compiler->machine));
    const char *features =
        keep_message(scratch(), LLVMGetTargetMachineFeatureString(compiler->machine));
    digest parts[] = {hash_of(LLVMGetBufferStart(bitcode), LLVMGetBufferSize(bitcode)),
                      hash_of(cpu, strlen(cpu)), hash_of(features, strlen(features))};
    return hash_of(parts, sizeof parts);
}

digest llvm_build_id(void)
{
    return build_id_of((any_function)LLVMContextCreate);
}
