#include "runtime/cuda/kernel.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "runtime/abi.h"

#define LOG_BYTES 512

void cuda_kernel_init(cuda_kernel *kernel, const char *ptx)
{
    *kernel = (cuda_kernel){ptx, .threads = RT_GPU_THREADS};
    const char *line = strstr(ptx, RT_GPU_NEEDS_START);
    kernel->has_needs_line = line != NULL;
    // NOLINTNEXTLINE(cert-err34-c, bugprone-unchecked-*): the driver refuses what is out of range.
    if (line && sscanf(line, RT_GPU_NEEDS, &kernel->threads, &kernel->shared_bytes,
                       &kernel->uses_partials) != 3)
        raise_error(DG_ERROR_DAMAGED, "compiled code cannot be loaded: its PTX is damaged");
}

static cuda_handle compile(const char *ptx)
{
    char log[LOG_BYTES] = "";
    int options[] = {CUDA_JIT_ERROR_LOG, CUDA_JIT_ERROR_LOG_BYTES};
    uintptr_t values[] = {(uintptr_t)log, sizeof log - 1};
    cuda_handle module = NULL;
    int status = cuda.cuModuleLoadDataEx(&module, ptx, COUNT_OF(options), options, values);
    log[strcspn(log, "\n")] = 0;
    cuda_expect(status,
                *log ? arena_format(scratch(), "load a kernel (%s)", log) : "load a kernel");
    return module;
}

static void load(cuda_kernel *kernel)
{
    CATCH(frame)
        raise_again();
    cuda_lock_for_frame();
    if (kernel->function)
        return;
    if (!kernel->module)
        kernel->module = compile(kernel->ptx);
    cuda_handle function = NULL;
    cuda_expect(cuda.cuModuleGetFunction(&function, kernel->module, RT_ENTRY_NAME),
                "find a kernel");
    int bytes = kernel->shared_bytes ? kernel->shared_bytes : RT_GPU_SHARED_SCRATCH_BYTES;
    cuda_expect(cuda.cuFuncSetAttribute(function, CUDA_MAX_DYNAMIC_SHARED, bytes),
                "give a kernel its shared memory");
    kernel->function = function;
}

void cuda_kernel_load(cuda_kernel *kernel)
{
    if (!kernel->function)
        load(kernel);
}
