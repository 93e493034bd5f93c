#include "codegen/cpu/weights.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "base/memory.h"
#include "base/text.h"
#include "codegen/convolution/direct.h"
#include "codegen/cpu/microkernel.h"
#include "codegen/frozen.h"
#include "codegen/parallel.h"
#include "runtime/workspace.h"

/* Rows packed at a time, where the source lies in rows, so that reads stay in the cache. */
#define DEPTH_BLOCK 16

/* A matrix wider than this is packed by several tasks. */
#define BAND_COLUMNS 1024

typedef struct packing {
    const fused_node *product;
    resource *result;
    char *panels;
    const rt_tensor *source; /* If it has been computed ahead. */
    atomic_int bands_left;
} packing;

typedef struct band {
    packing *job;
    int64_t first_column;
    int64_t end_column;
} band;

typedef struct band_list {
    const cpu_target *target;
    VEC(band) bands;
} band_list;

void weight_cache_clear(weight_cache *cache)
{
    arena_clear(&cache->arena);
    *cache = (weight_cache){0};
}

int64_t weights_packed_bytes(const cpu_target *target, const fused_node *product)
{
    if (product->op == IR_CONVOLUTION)
        return direct_packed_bytes(target, product);
    const fused_weights *weights = product->weights;
    sym columns = lower_round_up(sym_const(weights->columns),
                                 microkernel_tile(target, product->dtype).columns);
    return lower_aligned_bytes(product->dtype, sym_scale(columns, weights->depth)).value;
}

static void add_number(text *key, int64_t number)
{
    text_add_bytes(key, &number, sizeof number);
}

static void add_attributes(text *key, const ir_node *node)
{
    add_number(key, node->op);
    add_number(key, node->dtype);
    add_number(key, node->shape.rank);
    for (int axis = 0; axis < node->shape.rank; axis++)
        add_number(key, node->shape.sizes[axis].value);
    if (node->op == IR_CONSTANT)
        add_number(key, (intptr_t)node->constant.data);
    add_number(key, node->axis);
    add_number(key, node->combine);
    if (node->op == IR_REDUCE || node->op == IR_ARGSORT)
        add_number(key, node->op == IR_REDUCE ? node->axes : node->descending);
    for (int axis = 0; node->op == IR_PAD && axis < node->shape.rank; axis++)
        add_number(key, node->pad_before[axis].value);
    for (int axis = 0; node->op == IR_VIEW && axis < node->shape.rank; axis++) {
        add_number(key, node->view->axes[axis]);
        add_number(key, node->view->steps[axis].value);
    }
    for (int axis = 0; node->op == IR_VIEW && axis < node->operands[0]->shape.rank; axis++)
        add_number(key, node->view->starts[axis].value);
}

/* The same address for the frozen nodes of any graphs that compute the same from the same memory.
 * The cache keeps that memory alive, so that its address cannot come to mean something else. */
static const void *identify(weight_request *request, const ir_node *node)
{
    void **identity = map_at_pointer(scratch(), &request->identities, node);
    if (*identity)
        return *identity;
    text key = {.owner = scratch()};
    add_attributes(&key, node);
    for (int i = 0; i < node->operand_count; i++)
        add_number(&key, (intptr_t)identify(request, node->operands[i]));
    weight_cache *cache = request->cache;
    void **source = map_at(&cache->arena, &cache->sources, key.chars, key.length);
    if (!*source && node->op == IR_CONSTANT)
        *source = rt_buffer_defer(&cache->arena, rt_buffer_retain(node->constant.buffer));
    return *identity = (void *)source;
}

const resource *weights_request(weight_request *request, const fused_node *product)
{
    struct {
        fused_weights weights;
        const void *source;
        int64_t layout[4]; /* One source is packed in as many ways as it is used. */
    } key = {*product->weights, .source = identify(request, product->weights->source->ir)};
    key.weights.source = NULL;
    key.layout[0] = product->dtype;
    if (product->op == IR_CONVOLUTION) {
        direct_layout layout = direct_layout_of(request->target, product);
        key.layout[1] = layout.form.step;
        key.layout[2] = layout.form.is_depthwise;
        key.layout[3] = layout.panel_width;
    }
    weight_cache *cache = request->cache;
    void **entry = map_at(&cache->arena, &cache->packed, &key, sizeof key);
    if (!*entry)
        *entry = ARENA_NEW(&cache->arena, resource);
    resource *result = *entry;
    void **requested = map_at_pointer(scratch(), &request->requested, result);
    if (!result->buffer && !*requested) {
        *requested = ARENA_COPY(scratch(), packing, (&(packing){product, .result = result}), 1);
        VEC_PUSH(scratch(), &request->missing, *requested);
    }
    return result;
}

static int64_t offset_of(const rt_tensor *tensor, const int64_t *index)
{
    return (char *)rt_tensor_element(tensor, index) - (char *)tensor->data;
}

/* A constant size turns the copy of an element into a move. */
static void copy_row(char *to, const char *from, int64_t count, int64_t step, size_t size)
{
    if (step == (int64_t)size)
        memcpy(to, from, (size_t)count * size);
    else if (size == sizeof(float))
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * (int64_t)sizeof(float), from + i * step, sizeof(float));
    else
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * (int64_t)size, from + i * step, size);
}

static void pack_panels(const cpu_target *target, const band *part, const rt_tensor *source)
{
    const fused_node *product = part->job->product;
    const fused_weights *weights = product->weights;
    const char *start = rt_tensor_element(source, weights->start);
    int64_t depth_step = offset_of(source, weights->depth_step);
    int64_t column_step = offset_of(source, weights->column_step);
    int64_t depth = weights->depth;
    int64_t width = microkernel_tile(target, product->dtype).columns;
    size_t size = dg_dtype_size(product->dtype);
    int64_t rows = llabs(depth_step) < llabs(column_step) ? depth : DEPTH_BLOCK;

    for (int64_t block = 0; block < depth; block += rows) {
        for (int64_t column = part->first_column; column < part->end_column; column += width) {
            int64_t count = int_min(width, weights->columns - column);
            for (int64_t k = block; k < int_min(block + rows, depth); k++) {
                char *row = part->job->panels + (column * depth + k * width) * (int64_t)size;
                if (count < width)
                    memset(row, 0, (size_t)width * size);
                copy_row(row, start + k * depth_step + column * column_step, count, column_step,
                         size);
            }
        }
    }
}

static void pack_band(void *context, int64_t task, int thread)
{
    (void)thread;
    const band_list *list = context;
    const band *part = &list->bands.items[task];
    const fused_node *product = part->job->product;
    const rt_tensor *source =
        part->job->source ? part->job->source : frozen_interpret(product->weights->source->ir);
    if (product->op == IR_CONVOLUTION)
        direct_pack(list->target, product, source, part->job->panels);
    else
        pack_panels(list->target, part, source);
    if (atomic_fetch_sub(&part->job->bands_left, 1) == 1)
        frozen_page_out(product->weights->source->ir); /* Or the process would hold it twice. */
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
    job->source = frozen_compile_and_run(session, job->product->weights->source->ir);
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
        if (frozen_is_worth_compiling(session, job->product->weights->source->ir))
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
