/* The linker sends the library's calls of two functions here. */
#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "codegen/codegen.h"
#include "runtime/cuda/driver.h"
#include "tests/gpu/gpu.h"
#include "tests/support/files.h"
#include "tests/support/testing.h"

#define WRAP(name)                                                                                 \
    __typeof__(name) real_##name __asm__("__real_" #name);                                         \
    __typeof__(name) wrapped_##name __asm__("__wrap_" #name)

WRAP(dlopen);
WRAP(codegen_context_new);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static arena listings;

bool gpu_is_hardware(void)
{
    const char *choice = getenv("DIMGUARD_TEST_GPU");
    return choice && strcmp(choice, "hardware") == 0;
}

static void assemble_on_load(const char *ptx)
{
    assert_true(gpu_assemble(ptx));
}

void *wrapped_dlopen(const char *file, int mode)
{
    if (!file || strcmp(file, CUDA_LIBRARY) != 0 || gpu_is_hardware())
        return real_dlopen(file, mode);
    mock.on_load = getenv("DIMGUARD_ASSEMBLE") ? assemble_on_load : NULL;
    return real_dlopen(mock.is_installed ? NULL : "libcuda-that-is-missing.so", mode);
}

codegen_context *wrapped_codegen_context_new(arena *owner, codegen_options options)
{
    if (!options.device && !options.target)
        options.device = "cuda";
    return real_codegen_context_new(owner, options);
}

/* Many tests load the same kernel. */
static bool is_first_sight(const char *ptx)
{
    static map seen;
    pthread_mutex_lock(&lock);
    bool is_first = map_add_string(&listings, &seen, ptx);
    pthread_mutex_unlock(&lock);
    return is_first;
}

/* Returns the folder, which then has kernel.cubin and whatever the last words make of that. */
static const char *run_assembler(const char *ptx, const char *chip, const char *then)
{
    const char *folder = temporary_folder();
    file_write_text(folder, "kernel.ptx", ptx);
    char *words[] = {"sh",
                     "-c",
                     arena_format(scratch(),
                                  "cd \"$0\" && \"$1\" -arch=%s --warn-on-spills "
                                  "--warning-as-error kernel.ptx -o kernel.cubin %s",
                                  chip, then),
                     (char *)folder,
                     PTXAS,
                     NULL};
    pid_t child = 0;
    int status = 0;
    assert_int_equal(posix_spawnp(&child, words[0], NULL, NULL, words, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    if (status != 0)
        fail_msg("%s/kernel.ptx does not assemble for %s", folder, chip);
    return folder;
}

bool gpu_assemble(const char *ptx)
{
    if (access(PTXAS, X_OK) != 0)
        return false;
    if (!is_first_sight(ptx))
        return true;
    CATCH(frame)
        raise_again();
    if (strstr(ptx, ".target sm_80"))
        (void)run_assembler(ptx, "sm_80", "");
    (void)run_assembler(ptx, "sm_90", "");
    return true;
}

const char *gpu_disassemble(const char *ptx, const char *chip)
{
    const char *folder = run_assembler(ptx, chip, "&& nvdisasm -c kernel.cubin > kernel.txt");
    return file_contents(arena_format(scratch(), "%s/kernel.txt", folder));
}
