#include "runtime/cuda/resources.h"

#include <string.h>

#include "base/error.h"
#include "runtime/cuda/kernel.h"
#include "runtime/cuda/memory.h"

/* A kernel or a constant that is loaded on a GPU. */
typedef struct resident {
    struct resident *next;
    int64_t device;
    const void *family;
    rt_resource source;
    rt_buffer *loaded;
    cuda_kernel kernel;
    rt_buffer *memory; /* Of a constant. */
} resident;

static resident *residents;

static void unload(void *context)
{
    const resident *unloaded = context;
    for (resident **link = &residents; *link; link = &(*link)->next) {
        if (*link == unloaded) {
            *link = unloaded->next;
            break;
        }
    }
    cuda_release(unloaded->device, cuda.cuModuleUnload, unloaded->kernel.module);
    rt_buffer_release(unloaded->memory);
}

static void *load_kernel(resident *code)
{
    if (!memchr(code->source.source, 0, code->source.bytes))
        raise_error(DG_ERROR_DAMAGED, "compiled code cannot be loaded: its PTX is cut short");
    cuda_kernel_init(&code->kernel, code->source.source);
    return &code->kernel;
}

static void *load_constant(resident *constant)
{
    constant->memory = cuda_allocate_uncached(constant->device, constant->source.bytes);
    cuda_upload(constant->device, constant->memory->data, constant->source.source,
                constant->source.bytes);
    return constant->memory->data;
}

rt_buffer *cuda_resource_load(int64_t device, const void *family, const rt_resource *source)
{
    CATCH(frame)
        raise_again();
    cuda_lock_for_frame();
    for (const resident *entry = residents; entry; entry = entry->next)
        if (entry->source.source == source->source && entry->source.bytes == source->bytes &&
            entry->family == family && entry->device == device)
            return rt_buffer_retain(entry->loaded);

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
