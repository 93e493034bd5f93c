#include "frontend/trace/captured_tensors.h"

#include <string.h>

#include "base/error.h"
#include "frontend/tensor/history.h"
#include "frontend/tensor/storage.h"
#include "ir/build.h"

static bool is_constant(const dg_tensor *real)
{
    return (real->storage->frozen || real->storage->is_local) && real->storage->device == 0;
}

/* Retains the tensor until the trace ends. Real tensors need this too, so that their addresses,
 * which are map keys, are not reused. */
static dg_tensor *retain_in_trace(const trace *tracing, dg_tensor *tensor)
{
    tensor_defer(tracing->owner, tensor_retain(tensor));
    return tensor;
}

static bool is_whole_storage(const dg_tensor *real)
{
    return rt_tensor_is_contiguous(&real->plain) && sym_is(real->layout.offset, 0) &&
           sym_is(real->storage->length, rt_tensor_numel(&real->plain));
}

static dg_tensor *whole_storage(dg_tensor *real)
{
    dg_shape flat = {1, {real->storage->length}};
    return is_whole_storage(real) ? real : tensor_new_view(real, &flat, NULL, NULL);
}

static ir_node *elements_of(ir_graph *graph, const dg_tensor *contiguous)
{
    if (!is_constant(contiguous))
        return ir_input(graph, contiguous->dtype, &contiguous->shape);
    if (!contiguous->storage->frozen)
        return ir_constant(graph, contiguous->dtype, &contiguous->shape, contiguous->plain.data,
                           NULL);
    rt_buffer *buffer = contiguous->plain.buffer;
    if (!buffer)
        buffer = rt_buffer_defer(scratch(), rt_buffer_wrap(contiguous->plain.data, 0, NULL, NULL));
    return ir_constant(graph, contiguous->dtype, &contiguous->shape, contiguous->plain.data,
                       buffer);
}

/* The map slot for a storage's stand-in. The key is usually the data's address, since a model may
 * wrap the same memory more than once, and anew in each trace. */
static void **storage_slot(trace *tracing, const tensor_storage *storage, dg_dtype dtype)
{
    if (tracing->keep_alive || sym_is(storage->length, 0))
        return map_at_pointer(tracing->owner, &tracing->stand_ins, storage);
    int64_t key[] = {(int64_t)(intptr_t)storage->data, storage->length.value, dtype,
                     storage->frozen};
    return map_at(tracing->owner, &tracing->stand_ins, key, sizeof key);
}

/* Nested fake modes that share a shape environment convert a tensor to the same fake. */
static trace *outermost_of(trace *tracing)
{
    while (tracing->keep_alive && tracing->outer && tracing->outer->graph == tracing->graph)
        tracing = tracing->outer;
    return tracing;
}

static void note_storage(trace *tracing, dg_tensor *whole, dg_tensor *fake, bool is_input)
{
    stand_in pair = {retain_in_trace(tracing, whole), retain_in_trace(tracing, fake)};
    if (is_input)
        VEC_PUSH(tracing->owner, &tracing->captured_storages, pair);
    *storage_slot(tracing, whole->storage, whole->dtype) = fake;
}

/* A compiled function's trace starts versions at 0, since it counts only its own writes. */
static int64_t initial_version(const trace *tracing, const dg_tensor *real)
{
    return tracing->keep_alive ? real->storage->version : 0;
}

static dg_tensor *capture_storage(trace *tracing, dg_tensor *real)
{
    dg_tensor *whole = whole_storage(real);
    ir_node *value = elements_of(tracing->graph, whole);
    dg_tensor *fake = tensor_new_fake(value, NULL);
    const tensor_storage *source = real->storage;
    fake->value_version = fake->storage->version = initial_version(tracing, real);
    fake->storage->device = tracing->keep_alive ? source->device : 0;
    fake->storage->frozen = source->frozen;
    fake->storage->is_read_only = source->is_read_only;
    fake->storage->is_external = !source->is_local;
    note_storage(tracing, whole, fake, value->op == IR_INPUT);
    if (source->is_local && !source->frozen && !tracing->keep_alive)
        VEC_PUSH(tracing->owner, &tracing->locals,
                 (local_tensor){whole, fake, value->constant.data});
    return fake;
}

void capture_storage_at(trace *tracing, dg_tensor *real, dg_tensor *shared, int64_t offset)
{
    dg_tensor *whole = whole_storage(real);
    tensor_layout layout = tensor_contiguous_layout(&whole->shape);
    layout.offset = sym_const(offset);
    ir_node *value = elements_of(tracing->graph, whole);
    fake_storage_add(shared->storage, value, &layout);
    note_storage(tracing, whole, tensor_new_view(shared, &whole->shape, &layout, value), true);
}

void capture_storage_as(trace *tracing, dg_tensor *real, dg_tensor *fake)
{
    note_storage(tracing, real, fake, false);
}

static void expect_same_data(const local_tensor *local)
{
    size_t bytes = (size_t)local->real->storage->length.value * dg_dtype_size(local->real->dtype);
    if (bytes > 0 && memcmp(local->initial_data, local->real->plain.data, bytes) != 0)
        raise_error(DG_ERROR_UNSUPPORTED,
                    "the model wrote through dg_data to a tensor that an op had already used, "
                    "which a trace cannot follow; make a new tensor, or use an in-place op");
}

void freeze_captured_locals(const trace *ended)
{
    /* The trace holds one reference for the storage's stand-in, and one for the tensor's. */
    const int trace_references = 2;
    for (int i = 0; i < ended->locals.count; i++) {
        const local_tensor *local = &ended->locals.items[i];
        expect_same_data(local);
        if (local->real->references <= trace_references)
            continue;
        if (local->fake->storage->version > 0)
            raise_error(DG_ERROR_UNSUPPORTED,
                        "the model changes and keeps a tensor that it made, so later calls would "
                        "lose the change; make its state before the first call");
        local->real->storage->frozen = true;
    }
}

dg_tensor *capture_tensor(trace *tracing, dg_tensor *real)
{
    tracing = outermost_of(tracing);
    dg_tensor *fake = map_get_pointer(&tracing->stand_ins, real);
    for (int i = 0; fake && real->storage->is_local && i < tracing->locals.count; i++) {
        if (tracing->locals.items[i].real == real)
            expect_same_data(&tracing->locals.items[i]);
    }
    if (fake)
        return fake;
    dg_tensor *whole = *storage_slot(tracing, real->storage, real->dtype);
    whole = whole ? whole : capture_storage(tracing, real);
    tensor_layout layout = real->layout;
    layout.offset = sym_add(layout.offset, whole->layout.offset);
    /* Kernels can pack a constant better than a view of one. */
    bool is_contiguous_constant =
        real->storage->frozen && is_constant(real) && rt_tensor_is_contiguous(&real->plain);
    fake = tensor_new_view(whole, &real->shape, &layout,
                           is_contiguous_constant ? elements_of(tracing->graph, real) : NULL);
    fake->is_number = real->is_number;
    fake->is_external = !real->storage->is_local;
    history_set_state(fake, history_state_of(real));
    stand_in pair = {retain_in_trace(tracing, real), retain_in_trace(tracing, fake)};
    if (!is_constant(real))
        VEC_PUSH(tracing->owner, &tracing->captured_tensors, pair);
    *map_at_pointer(tracing->owner, &tracing->stand_ins, real) = fake;
    return fake;
}

bool captured_tensor_is_known(const dg_tensor *real)
{
    if (!trace_active())
        return true;
    trace *tracing = outermost_of(trace_active());
    const dg_tensor *whole = *storage_slot(tracing, real->storage, real->dtype);
    bool is_written = whole && whole->storage->version != initial_version(tracing, real);
    return !is_written && (is_constant(real) || tracing->keep_alive);
}
