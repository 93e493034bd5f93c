/* Computes and packs the weights that the cache lacks, in parallel. */
#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "codegen/cpu/convolution/direct.h"
#include "codegen/cpu/matmul/matmul.h"
#include "codegen/parallel.h"
#include "codegen/weights/frozen.h"
#include "codegen/weights/weights.h"

/* A matrix wider than this is packed by several tasks. */
#define BAND_COLUMNS 1024

typedef struct band {
    packing *job;
    int64_t first_column;
    int64_t end_column;
} band;

typedef struct band_list {
    const cpu_target *target;
    VEC(band) bands;
} band_list;

int64_t weights_packed_bytes(const cpu_target *target, const fused_node *product)
{
    return (product->op == IR_CONVOLUTION ? direct_packed_bytes : matmul_packed_bytes)(target,
                                                                                       product);
}

static void pack_band(void *context, int64_t task, int thread)
{
    (void)thread;
    const band_list *list = context;
    const band *part = &list->bands.items[task];
    const fused_node *product = part->job->product;
    const rt_tensor *source =
        part->job->source ? part->job->source : frozen_interpret(product->weights->source);
    if (product->op == IR_CONVOLUTION)
        direct_pack(list->target, product, source, part->job->panels);
    else
        matmul_pack(list->target, product, source, part->first_column, part->end_column,
                    part->job->panels);
    if (atomic_fetch_sub(&part->job->bands_left, 1) == 1)
        frozen_page_out(product->weights->source); /* Or the process would hold it twice. */
}

/* A source that must be interpreted first is left to one task. */
static void add_bands(band_list *list, packing *job)
{
    const fused_weights *weights = job->product->weights;
    bool splits =
        job->product->op == IR_MATMUL && (job->source || weights->source->op == IR_CONSTANT);
    int64_t first = 0;
    do {
        int64_t end = splits ? int_min(first + BAND_COLUMNS, weights->columns) : weights->columns;
        VEC_PUSH(scratch(), &list->bands, (band){job, first, end});
        job->bands_left++;
        first = end;
    } while (first < weights->columns);
}

/* One such source exists at a time. */
static void pack_compiled(codegen_session *session, const cpu_target *target, packing *job,
                          int threads)
{
    CATCH(frame)
        raise_again();
    band_list list = {.target = target};
    job->source = frozen_compile_and_run(session, job->product->weights->source);
    add_bands(&list, job);
    parallel_run(threads, list.bands.count, pack_band, &list);
}

/* They share one buffer, in the order of their use, so that huge pages can hold them. */
void weights_pack(weight_request *request, codegen_session *session, int threads)
{
    if (request->missing.count == 0)
        return;
    int64_t bytes = 0;
    for (int i = 0; i < request->missing.count; i++)
        bytes = int_checked_add(
            bytes, weights_packed_bytes(request->target, request->missing.items[i]->product));
    rt_buffer *buffer = rt_buffer_defer(scratch(), rt_buffer_new_resident((size_t)bytes));
    char *next = buffer->data;
    band_list list = {.target = request->target};
    for (int i = 0; i < request->missing.count; i++) {
        packing *job = request->missing.items[i];
        job->panels = next;
        next += weights_packed_bytes(request->target, job->product);
        /* Packing may stop short of the aligned end, and an artifact saves all of it. */
        if (next > job->panels)
            memset(next - MEMORY_ALIGNMENT, 0, MEMORY_ALIGNMENT);
        if (frozen_is_worth_compiling(session, job->product->weights->source))
            pack_compiled(session, request->target, job, threads);
        else
            add_bands(&list, job);
    }
    parallel_run(threads, list.bands.count, pack_band, &list);
    (void)rt_buffer_defer(&request->cache->arena, rt_buffer_retain(buffer));
    for (int i = 0; i < request->missing.count; i++) {
        const packing *job = request->missing.items[i];
        size_t own = (size_t)weights_packed_bytes(request->target, job->product);
        *job->result = (resource){buffer, job->panels, own, NULL};
    }
}
