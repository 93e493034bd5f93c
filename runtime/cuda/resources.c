#include "runtime/cuda/resources.h"

#include <string.h>

#include "base/error.h"
#include "base/memory.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/memory.h"

#define LOG_BYTES 512

typedef struct resident {
    struct resident *next;
    int64_t device;
    const void *family;
    rt_resource source;
    rt_buffer *loaded;
    cuda_handle module; /* Of a kernel. */
    rt_buffer *memory;  /* Of a constant. */
} resident;

static resident *residents;

static void unload(void *context)
{
    const resident *gone = context;
    for (resident **link = &residents; *link; link = &(*link)->next) {
        if (*link == gone) {
            *link = gone->next;
            break;
        }
    }
    cuda_release(gone->device, cuda.cuModuleUnload, gone->module);
    rt_buffer_release(gone->memory);
}

static void *load_kernel(resident *kernel)
{
    char log[LOG_BYTES] = "";
    int options[] = {CUDA_JIT_ERROR_LOG, CUDA_JIT_ERROR_LOG_BYTES};
    uintptr_t values[] = {(uintptr_t)log, sizeof log - 1};
    const char *text = kernel->source.source;
    if (!memchr(text, 0, kernel->source.bytes))
        raise_error(DG_ERROR_DAMAGED, "compiled code cannot be loaded: its PTX is cut short");
    cuda_handle module = NULL;
    int status = cuda.cuModuleLoadDataEx(&module, text, COUNT_OF(options), options, values);
    log[strcspn(log, "\n")] = 0;
    cuda_expect(status,
                *log ? arena_format(scratch(), "load a kernel (%s)", log) : "load a kernel");
    kernel->module = module;
    cuda_handle function = NULL;
    cuda_expect(cuda.cuModuleGetFunction(&function, module, RT_ENTRY_NAME), "find a kernel");
    cuda_expect(
        cuda.cuFuncSetAttribute(function, CUDA_MOST_DYNAMIC_SHARED, RT_GPU_SHARED_SCRATCH_BYTES),
        "give a kernel its shared memory");
    return function;
}

static void *load_constant(resident *constant)
{
    constant->memory = cuda_allocate_exactly(constant->device, constant->source.bytes);
    cuda_upload(constant->device, constant->memory->data, constant->source.source,
                constant->source.bytes);
    return constant->memory->data;
}

rt_buffer *cuda_resource_load(int64_t device, const void *family, const rt_resource *source)
{
    CATCH(frame)
        raise_again();
    cuda_lock_in_frame();
    for (const resident *each = residents; each; each = each->next)
        if (each->source.source == source->source && each->source.bytes == source->bytes &&
            each->family == family && each->device == device)
            return rt_buffer_retain(each->loaded);

    rt_buffer *loaded = rt_buffer_defer(scratch(), rt_buffer_new(sizeof(resident)));
    resident *fresh = loaded->data;
    *fresh = (resident){residents, device, family, *source, .loaded = loaded};
    *loaded = (rt_buffer){1, NULL, source->bytes, unload, .context = fresh};
    loaded->data = source->kind == RT_GPU_CODE ? load_kernel(fresh) : load_constant(fresh);
    residents = fresh;
    return rt_buffer_retain(loaded);
}

void cuda_resource_release(rt_buffer *loaded)
{
    cuda_lock();
    rt_buffer_release(loaded);
    cuda_unlock();
}
