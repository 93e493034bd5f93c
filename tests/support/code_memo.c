/* Tests of many small graphs give LLVM the same module again and again: a copy, a sum, the guard
 * function of one input. Where the linker sends LLVM's code generator here, each is compiled once.
 * The memo is not in an arena, so tests that count or fail allocations do not see it. */
#include <pthread.h>
#include <search.h>
#include <stdlib.h>

#include <llvm-c/BitWriter.h>
#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

#include "base/hash.h"
#include "tests/support/testing.h"

typedef struct memo {
    digest key;
    LLVMMemoryBufferRef code;
} memo;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *memos;

static int by_key(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(digest));
}

static digest hash_message(char *message)
{
    digest made = hash_of(message, strlen(message));
    LLVMDisposeMessage(message);
    return made;
}

static digest key_of(LLVMTargetMachineRef machine, LLVMModuleRef module, LLVMCodeGenFileType type)
{
    LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(module);
    digest parts[] = {hash_of(LLVMGetBufferStart(bitcode), LLVMGetBufferSize(bitcode)),
                      hash_message(LLVMGetTargetMachineCPU(machine)),
                      hash_message(LLVMGetTargetMachineFeatureString(machine)),
                      hash_of(&type, sizeof type)};
    LLVMDisposeMemoryBuffer(bitcode);
    return hash_of(parts, sizeof parts);
}

static LLVMMemoryBufferRef copy_of(LLVMMemoryBufferRef code)
{
    return LLVMCreateMemoryBufferWithMemoryRangeCopy(LLVMGetBufferStart(code),
                                                     LLVMGetBufferSize(code), "");
}

static void remember(digest key, LLVMMemoryBufferRef code)
{
    memo *added = malloc(sizeof *added);
    assert_non_null(added);
    *added = (memo){key, copy_of(code)};
    pthread_mutex_lock(&lock);
    memo *const *kept = (memo *const *)tsearch(added, &memos, by_key);
    bool is_kept = kept && *kept == added; /* Another thread may have been first. */
    pthread_mutex_unlock(&lock);
    if (!is_kept) {
        LLVMDisposeMemoryBuffer(added->code);
        free(added);
    }
}

WRAPPED(LLVMBool, LLVMTargetMachineEmitToMemoryBuffer, LLVMTargetMachineRef machine,
        LLVMModuleRef module, LLVMCodeGenFileType type, char **message, LLVMMemoryBufferRef *out)
{
    digest key = key_of(machine, module, type);
    pthread_mutex_lock(&lock);
    memo *const *known = (memo *const *)tfind(&key, &memos, by_key);
    *out = known ? copy_of((*known)->code) : NULL;
    pthread_mutex_unlock(&lock);
    if (*out)
        return false;
    if (real_LLVMTargetMachineEmitToMemoryBuffer(machine, module, type, message, out))
        return true;
    remember(key, *out);
    return false;
}
