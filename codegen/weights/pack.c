/* Computes and packs the weights that the cache lacks, in parallel. */
#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "codegen/weights/frozen.h"
#include "codegen/weights/weights.h"
#include "runtime/parallel.h"

/* A matrix wider than this is packed by several tasks. */
#define BAND_COLUMNS 1024

typedef struct band {
    packing_job *job;
    int64_t first_column;
    int64_t end_column;
} band;

typedef VEC(band) band_list;

int64_t weights_packed_bytes(const packed_weights *weights)
{
    const panel_layout *layout = &weights->layout;
    int64_t bytes = int_checked_mul(layout->groups * panel_count(layout), panel_bytes(weights));
    return lower_aligned_bytes(DG_UINT8, sym_const(bytes)).value;
}

static void pack_band(void *bands, int64_t task, int thread)
{
    (void)thread;
    const band *part = (const band *)bands + task;
    packing_job *job = part->job;
    const fused_weights *from = &job->weights->from;
    bool is_transformed = job->weights->layout.format->tile > 0;
    (from->blocks.bits ? blocks_write : (is_transformed ? winograd_write : panels_write))(
        job->weights, job->source ? job->source : frozen_interpret(from->source),
        part->first_column, part->end_column, job->panels);
    if (atomic_fetch_sub(&job->bands_left, 1) > 1)
        return;
    frozen_page_out(from->source); /* Or the process would hold it twice. */
    for (int other = PART_SCALES; other < PART_COUNT; other++)
        if (from->parts[other].source)
            frozen_page_out(from->parts[other].source);
}

/* A source that must be interpreted first is left to one task. */
static void add_bands(band_list *list, packing_job *job)
{
    int64_t columns = job->weights->layout.outputs;
    bool splits = job->source || job->weights->from.source->op == IR_CONSTANT;
    int64_t panel = job->weights->layout.width;
    int64_t width = splits ? BAND_COLUMNS / panel * panel : columns;
    for (int64_t first = 0; first < columns; first += width, job->bands_left++)
        VEC_PUSH(scratch(), list, (band){job, first, int_min(first + width, columns)});
}

/* Packs weights that `evaluate` computes, or returns false. Only one such source is alive at a
 * time. */
static bool pack_computed(packing_job *job, int threads, weight_evaluator evaluate, void *context)
{
    CATCH(frame)
        raise_again();
    job->source = evaluate(context, job->weights->from.source);
    if (!job->source)
        return false;
    band_list list = {0};
    add_bands(&list, job);
    parallel_run(threads, list.count, pack_band, list.items);
    return true;
}

/* A virtual machine can take ten times as long to fault in huge pages, and kernels prefetch
 * quantised weights so far ahead that they gain little. So those start in small pages, which the
 * system merges later. */
static rt_buffer *new_buffer(const weight_request *request)
{
    int64_t bytes = 0;
    int64_t in_blocks = 0;
    for (int i = 0; i < request->missing.count; i++) {
        const packed_weights *weights = request->missing.items[i]->weights;
        bytes = int_checked_add(bytes, weights_packed_bytes(weights));
        in_blocks += weights->from.blocks.bits ? weights_packed_bytes(weights) : 0;
    }
    return (in_blocks > bytes / 2 ? rt_buffer_new : rt_buffer_new_resident)((size_t)bytes);
}

/* The weights share one buffer, in the order of their use, so that huge pages can hold them. */
void weights_pack(weight_request *request, int threads, weight_evaluator evaluate, void *context)
{
    if (request->missing.count == 0)
        return;
    rt_buffer *buffer = rt_buffer_defer(scratch(), new_buffer(request));
    char *next = buffer->data;
    band_list list = {0};
    for (int i = 0; i < request->missing.count; i++) {
        packing_job *job = request->missing.items[i];
        job->panels = next;
        next += weights_packed_bytes(job->weights);
        /* Packing may stop short of the aligned end, and an artifact saves all of it. */
        if (next > job->panels)
            memset(next - MEMORY_ALIGNMENT, 0, MEMORY_ALIGNMENT);
        if (!pack_computed(job, threads, evaluate, context))
            add_bands(&list, job);
    }
    parallel_run(threads, list.count, pack_band, list.items);
    memory_prefer_huge_pages(buffer->data, buffer->bytes);
    (void)rt_buffer_defer(&request->cache->arena, rt_buffer_retain(buffer));
    for (int i = 0; i < request->missing.count; i++) {
        const packing_job *job = request->missing.items[i];
        *job->result =
            (resource){buffer, job->panels, (size_t)weights_packed_bytes(job->weights), NULL};
    }
}
