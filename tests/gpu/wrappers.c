/* The linker sends the library's calls of two functions here. */
#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "codegen/codegen.h"
#include "runtime/cuda/driver.h"
#include "tests/gpu/gpu.h"
#include "tests/support/testing.h"

#define WRAP(name)                                                                                 \
    __typeof__(name) real_##name __asm__("__real_" #name);                                         \
    __typeof__(name) wrapped_##name __asm__("__wrap_" #name)

WRAP(dlopen);
WRAP(codegen_session_new);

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

codegen_session *wrapped_codegen_session_new(arena *owner, codegen_options options)
{
    if (!options.device && !options.target)
        options.device = "cuda";
    return real_codegen_session_new(owner, options);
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

bool gpu_assemble(const char *ptx)
{
    if (access(PTXAS, X_OK) != 0)
        return false;
    if (!is_first_sight(ptx))
        return true;
    char path[] = "/tmp/dimguard-ptx-XXXXXX";
    int file = mkstemp(path);
    assert_int_equal(write(file, ptx, strlen(ptx)), strlen(ptx));
    assert_int_equal(close(file), 0);
    char *chips[] = {"-arch=sm_90", "-arch=sm_80"};
    for (int i = 0; i < (strstr(ptx, ".target sm_80") ? 2 : 1); i++) {
        char *words[] = {
            PTXAS, chips[i], "--warn-on-spills", "--warning-as-error", "-o", "/dev/null",
            path,  NULL};
        pid_t child = 0;
        int status = 0;
        assert_int_equal(posix_spawn(&child, PTXAS, NULL, NULL, words, environ), 0);
        assert_int_equal(waitpid(child, &status, 0), child);
        if (status != 0)
            fail_msg("ptxas %s refuses %s", chips[i], path);
    }
    assert_int_equal(unlink(path), 0);
    return true;
}
