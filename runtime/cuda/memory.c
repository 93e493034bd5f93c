#include "runtime/cuda/memory.h"

#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "runtime/cuda/driver.h"
#include "runtime/device.h"

#define MAX_SPARES 32

/* A spare serves requests down to half its size, so twice the peak has room for every smaller
 * size. */
#define SLACK 2

/* Round sizes up, so that slow growth, as in decoding, does not allocate on every call. */
#define SIZE_CLASS_BITS 3

typedef struct block {
    int64_t device;
    void *address;
    size_t bytes;
    double released;
} block;

/* In order of release. */
static block spares[MAX_SPARES];
static int spare_count;
static size_t spare_bytes;
static int users;

/* These count only cacheable blocks. Each trim resets the peak. */
static size_t used_bytes;
static size_t peak_bytes;

/* By device: the calls of cuda_note_returned, and their number when the latest wait began. */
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

void cuda_note_user(bool arrives)
{
    cuda_lock();
    users += arrives ? 1 : -1;
    if (!arrives)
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
static void free_forgotten_spares(double now)
{
    for (int i = 0; i < spare_count && now - spares[i].released > 2 * RT_DEMAND_SECONDS; i++) {
        if (spares[i].bytes >= RT_DEMAND_MIN_BYTES) {
            block forgotten = take_spare(i--);
            free_block(&forgotten);
        }
    }
}

static void keep_block(void *context)
{
    block *kept = context;
    cuda_lock();
    kept->released = clock_coarse_seconds();
    free_forgotten_spares(kept->released);
    if (spare_count == MAX_SPARES)
        free_oldest_spare();
    spares[spare_count++] = *kept;
    spare_bytes += kept->bytes;
    used_bytes -= kept->bytes;
    while (spare_bytes > (users > 0 ? SLACK * peak_bytes : 0))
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

static void reuse(block *wanted)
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

void cuda_note_returned(int64_t device)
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

static void *ask_driver(int64_t device, size_t bytes)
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

static rt_buffer *allocate(int64_t device, size_t bytes, bool is_kept)
{
    CATCH(frame)
        raise_again();
    cuda_enter(device);
    rt_buffer *buffer = rt_buffer_defer(scratch(), rt_buffer_new(sizeof(block)));
    block *own = buffer->data;
    *own = (block){device, .bytes = bytes > 0 ? bytes : 1}; /* The driver refuses 0 bytes. */
    if (is_kept) {
        own->bytes = size_class(own->bytes);
        reuse(own);
    }
    bool is_reused = own->address != NULL;
    if (!is_reused)
        own->address = ask_driver(device, own->bytes);
    if (is_kept)
        note_use(own->bytes);
    *buffer =
        (rt_buffer){1, own->address, bytes, is_kept ? keep_block : free_block, .context = own};
    if (is_reused)
        await_other_libraries(device);
    return rt_buffer_retain(buffer);
}

rt_buffer *cuda_allocate(int64_t device, size_t bytes)
{
    return allocate(device, bytes, true);
}

rt_buffer *cuda_allocate_exactly(int64_t device, size_t bytes)
{
    return allocate(device, bytes, false);
}

typedef int (*driver_copy)(void *to, const void *from, size_t bytes, uintptr_t stream);

/* `how` is dereferenced only after cuda_enter, which loads the driver. */
static void copy(int64_t device, void *to, const void *from, size_t bytes, const driver_copy *how,
                 const char *action)
{
    if (bytes == 0)
        return;
    CATCH(frame)
        raise_again();
    cuda_enter(device);
    cuda_expect((*how)(to, from, bytes, cuda_stream()), action);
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
