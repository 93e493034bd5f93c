#include "runtime/cuda/memory.h"

#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "runtime/cuda/driver.h"
#include "runtime/device.h"

#define MAX_SPARES 32

/* A spare is a cached block. It serves requests down to 1 / SLACK of its size, so a cache of SLACK
 * times the peak has room for a spare of every smaller size. */
#define SLACK 2

/* Round sizes up, so that slow growth, as in decoding, does not allocate on every call. */
#define SIZE_CLASS_BITS 3

typedef struct block {
    int64_t device;
    void *address;
    size_t bytes;
    double release_time;
} block;

/* In order of release. */
static block spares[MAX_SPARES];
static int spare_count;
static size_t spare_bytes;
static int program_count;

/* These count only cacheable blocks. Each trim resets the peak. */
static size_t used_bytes;
static size_t peak_bytes;

/* By device: how often cuda_note_foreign_use was called, and that count when the latest device-wide
 * wait began. */
static _Atomic int64_t returned[RT_FIRST_GPU + RT_MAX_GPUS];
static _Atomic int64_t awaited[RT_FIRST_GPU + RT_MAX_GPUS];

static block take_spare(int index)
{
    block taken = spares[index];
    spare_bytes -= taken.bytes;
    memmove(&spares[index], &spares[index + 1], sizeof(block) * (size_t)(--spare_count - index));
    return taken;
}

static void free_block(void *context)
{
    const block *freed = context;
    cuda_release(freed->device, cuda.cuMemFree_v2, freed->address);
}

static void free_oldest_spare(void)
{
    block oldest = take_spare(0);
    free_block(&oldest);
}

void cuda_trim(void)
{
    cuda_lock();
    while (spare_count > 0)
        free_oldest_spare();
    peak_bytes = used_bytes;
    cuda_unlock();
}

void cuda_note_program(bool is_loaded)
{
    cuda_lock();
    program_count += is_loaded ? 1 : -1;
    if (!is_loaded)
        cuda_trim();
    cuda_unlock();
}

static void note_use(size_t bytes)
{
    cuda_lock();
    used_bytes += bytes;
    if (used_bytes > peak_bytes)
        peak_bytes = used_bytes;
    cuda_unlock();
}

/* Frees large spares that have been idle for a while, since smaller calls would never use them. */
static void free_idle_spares(double now)
{
    for (int i = 0; i < spare_count && now - spares[i].release_time > 2 * RT_DEMAND_SECONDS; i++) {
        if (spares[i].bytes >= RT_DEMAND_MIN_BYTES) {
            block idle = take_spare(i--);
            free_block(&idle);
        }
    }
}

static void cache_block(void *context)
{
    block *kept = context;
    cuda_lock();
    kept->release_time = clock_coarse_seconds();
    free_idle_spares(kept->release_time);
    if (spare_count == MAX_SPARES)
        free_oldest_spare();
    spares[spare_count++] = *kept;
    spare_bytes += kept->bytes;
    used_bytes -= kept->bytes;
    while (spare_bytes > (program_count > 0 ? SLACK * peak_bytes : 0))
        free_oldest_spare();
    cuda_unlock();
}

/* Ties go to the lowest address, so that repeated calls get the same addresses and share a
 * graph. */
static bool fits_better(const block *a, const block *b)
{
    return a->bytes != b->bytes ? a->bytes < b->bytes
                                : (uintptr_t)a->address < (uintptr_t)b->address;
}

static void take_best_spare(block *wanted)
{
    cuda_lock();
    int best = -1;
    for (int i = 0; i < spare_count; i++)
        if (spares[i].device == wanted->device && spares[i].bytes >= wanted->bytes &&
            spares[i].bytes / SLACK <= wanted->bytes &&
            (best < 0 || fits_better(&spares[i], &spares[best])))
            best = i;
    if (best >= 0)
        *wanted = take_spare(best);
    cuda_unlock();
}

void cuda_note_foreign_use(int64_t device)
{
    returned[device]++;
}

static void await_other_libraries(int64_t device)
{
    int64_t count = returned[device];
    if (awaited[device] == count)
        return;
    cuda_expect(cuda.cuCtxSynchronize(), "finish the GPU's earlier work");
    awaited[device] = count;
}

static void *allocate_from_driver(int64_t device, size_t bytes)
{
    void *address = NULL;
    int status = cuda.cuMemAlloc_v2(&address, bytes);
    if (status == CUDA_OUT_OF_MEMORY) {
        cuda_trim();
        status = cuda.cuMemAlloc_v2(&address, bytes);
    }
    if (status == CUDA_OUT_OF_MEMORY)
        raise_error(DG_ERROR_DEVICE, "%s is out of memory: it cannot allocate %zu more bytes",
                    rt_device_name(device), bytes);
    cuda_expect(status, "allocate memory");
    return address;
}

static size_t size_class(size_t bytes)
{
    int width = 64 - __builtin_clzll(bytes);
    size_t unit = (size_t)1 << (width > SIZE_CLASS_BITS ? width - 1 - SIZE_CLASS_BITS : 0);
    return bytes > PTRDIFF_MAX ? bytes : (bytes + unit - 1) / unit * unit;
}

static rt_buffer *allocate(int64_t device, size_t bytes, bool is_cached)
{
    CATCH(frame)
        raise_again();
    cuda_enter(device);
    rt_buffer *buffer = rt_buffer_defer(scratch(), rt_buffer_new(sizeof(block)));
    block *allocation = buffer->data;
    *allocation = (block){device, .bytes = bytes > 0 ? bytes : 1}; /* The driver refuses 0 bytes. */
    if (is_cached) {
        allocation->bytes = size_class(allocation->bytes);
        take_best_spare(allocation);
    }
    bool is_reused = allocation->address != NULL;
    if (!is_reused)
        allocation->address = allocate_from_driver(device, allocation->bytes);
    if (is_cached)
        note_use(allocation->bytes);
    *buffer = (rt_buffer){1, allocation->address, bytes, is_cached ? cache_block : free_block,
                          .context = allocation};
    if (is_reused)
        await_other_libraries(device);
    return rt_buffer_retain(buffer);
}

rt_buffer *cuda_allocate(int64_t device, size_t bytes)
{
    return allocate(device, bytes, true);
}

rt_buffer *cuda_allocate_uncached(int64_t device, size_t bytes)
{
    return allocate(device, bytes, false);
}

typedef int (*driver_copy)(void *to, const void *from, size_t bytes, uintptr_t stream);

/* `driver_function` is dereferenced only after cuda_enter, which loads the driver. */
static void copy(int64_t device, void *to, const void *from, size_t bytes,
                 const driver_copy *driver_function, const char *action)
{
    if (bytes == 0)
        return;
    CATCH(frame)
        raise_again();
    cuda_enter(device);
    cuda_expect((*driver_function)(to, from, bytes, cuda_stream()), action);
    cuda_wait();
}

void cuda_upload(int64_t device, void *to, const void *from, size_t bytes)
{
    copy(device, to, from, bytes, &cuda.cuMemcpyHtoDAsync_v2, "copy to the GPU");
}

void cuda_download(int64_t device, void *to, const void *from, size_t bytes)
{
    copy(device, to, from, bytes, &cuda.cuMemcpyDtoHAsync_v2, "copy from the GPU");
}
