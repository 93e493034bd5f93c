#include "jit/tracing/effects.h"

#include "base/error.h"
#include "frontend/tensor/storage.h"
#include "ir/build.h"

typedef struct effects_builder {
    arena *owner;
    call_effects *result;
    dg_tensor **fakes; /* By external tensor. */
    dg_tensors outputs;
    ir_node_vec *results;
    sym_vec geometry;
} effects_builder;

bool state_bypasses_autograd(modes mode, history_state state)
{
    return mode.inference ||
           (!(state & HISTORY_INFERENCE) && (mode.no_grad || !(state & HISTORY_REQUIRES_GRAD)));
}

static int add_result(const effects_builder *d, ir_node *value)
{
    VEC_PUSH(scratch(), d->results, value);
    return d->results->count - 1;
}

/* Appends a view's offset and strides, in the format that runtime/view.h reads. */
static void add_to_geometry(sym_vec *geometry, const tensor_layout *layout, int rank, sym origin)
{
    VEC_PUSH(scratch(), geometry, sym_sub(layout->offset, origin));
    for (int axis = 0; axis < rank; axis++)
        VEC_PUSH(scratch(), geometry, layout->strides[axis]);
}

static int add_geometry(const effects_builder *d, const sym_vec *geometry)
{
    dg_shape count = {1, {sym_const(geometry->count)}};
    return add_result(d, ir_ints(trace_graph(), &count, geometry->items));
}

static void describe_parts(const effects_builder *d, const tensor_storage *storage, rt_write *write)
{
    fake_piece_vec parts = fake_storage_written_parts(storage);
    sym_vec geometry = {0};
    write->result = d->results->count;
    write->part_count = parts.count;
    for (int i = 0; i < parts.count; i++) {
        const fake_view_value *each = parts.items[i];
        add_result(d, each->value);
        add_to_geometry(&geometry, &each->layout, each->value->shape.rank, sym_const(0));
    }
    if (parts.count > 0)
        add_geometry(d, &geometry);
}

static void describe_writes(const effects_builder *d, const signature *sig, const trace *finished)
{
    int count = sig->spec_count + finished->captured_storages.count;
    rt_write *writes = ARENA_ARRAY(d->owner, rt_write, count);
    map groups = {0};
    for (int i = 0; i < count; i++) {
        dg_tensor *fake = i < sig->spec_count
                              ? d->fakes[i]
                              : finished->captured_storages.items[i - sig->spec_count].fake;
        void **first = map_at_pointer(scratch(), &groups, fake->storage);
        *first = *first ? *first : &writes[i];
        writes[i].group = (int)((rt_write *)*first - writes);
        writes[i].distance = fake->layout.offset.value * (int64_t)dg_dtype_size(fake->dtype);
        writes[i].count = fake->storage->version;
        if (writes[i].count == 0)
            continue;
        d->result->write_count = count;
        if (writes[i].group == i)
            describe_parts(d, fake->storage, &writes[i]);
        if (writes[writes[i].group].part_count == 0)
            writes[i].result = add_result(d, fake_value(fake));
    }
    d->result->writes = writes;
}

static bool has_new_history(const dg_tensor *fake)
{
    const grad_node *node = fake->history.edge.node;
    return node && !node->is_external;
}

static void describe_external(const effects_builder *d, const signature *sig, const trace *finished)
{
    call_effects *result = d->result;
    for (int i = 0; i < result->external_count; i++) {
        external_tensor *each = &result->external[i];
        if (i < sig->spec_count) {
            each->state = sig->autograd_states[i];
            each->uses_storage_offsets = d->fakes[i]->storage->uses_storage_offsets;
        } else {
            each->captured = finished->captured_tensors.items[i - sig->spec_count].real;
            tensor_defer(d->owner, tensor_retain(each->captured));
            each->state = history_state_of(each->captured);
        }
        each->gets_history = has_new_history(d->fakes[i]);
        if (each->gets_history && each->captured)
            raise_error(DG_ERROR_UNSUPPORTED,
                        "autograd cannot follow a compiled function's change to a captured "
                        "tensor; turn grad off for the change, or make the tensor an input");
        result->guards_autograd |= !state_bypasses_autograd(result->mode, each->state);
        result->is_recorded |= each->gets_history;
    }
}

/* The backward function takes each input separately, so it could not reproduce writes through an
 * alias. */
static void expect_no_shared_writes(const effects_builder *d)
{
    for (int i = 0; d->result->is_recorded && i < d->result->external_count; i++) {
        const tensor_storage *storage = d->fakes[i]->storage;
        for (int k = 0; storage->version > 0 && k < i; k++) {
            if (d->fakes[k]->storage == storage && !d->result->external[k].captured)
                raise_error(DG_ERROR_OVERLAP,
                            "autograd cannot follow a compiled function that changes an input "
                            "which overlaps another tensor; pass a clone, or turn grad off");
        }
    }
}

static int find_external(const effects_builder *d, const dg_tensor *output)
{
    int same_storage = -1;
    for (int i = 0; i < d->result->external_count; i++) {
        const dg_tensor *each = d->fakes[i];
        if (each == output || each == output->history.base)
            return i;
        same_storage = same_storage < 0 && each->storage == output->storage ? i : same_storage;
    }
    return same_storage;
}

static void add_view_geometry(effects_builder *d, output_effect *effect, const dg_tensor *view,
                              sym origin)
{
    effect->geometry = d->geometry.count;
    add_to_geometry(&d->geometry, &view->layout, view->shape.rank, origin);
}

static bool shares_storage_with_other_output(const effects_builder *d, const dg_tensor *output)
{
    bool shares = false;
    for (int i = 0; i < d->outputs.count; i++)
        shares |= d->outputs.items[i] != output && d->outputs.items[i]->storage == output->storage;
    return shares && !output->storage->frozen;
}

static const dg_tensor *root_of(const dg_tensor *tensor)
{
    return tensor->history.base ? tensor->history.base : tensor;
}

static void find_alias(effects_builder *d, int index)
{
    const dg_tensor *output = d->outputs.items[index];
    output_effect *effect = &d->result->outputs[index];
    int first = 0;
    while (d->outputs.items[first]->storage != output->storage)
        first++;
    while (effect->source < index && d->outputs.items[effect->source] != output)
        effect->source++;
    int external = find_external(d, output);
    if (effect->source < index) {
        effect->kind = OUTPUT_REPEATED;
    } else if (external >= 0) {
        effect->source = external;
        effect->has_base = output->history.base == d->fakes[external];
        effect->kind = d->fakes[external] == output ? OUTPUT_EXTERNAL : OUTPUT_EXTERNAL_VIEW;
        if (effect->kind == OUTPUT_EXTERNAL_VIEW)
            add_view_geometry(d, effect, output, d->fakes[external]->layout.offset);
    } else if (shares_storage_with_other_output(d, output)) {
        effect->kind = OUTPUT_SHARED_VIEW;
        effect->has_base = root_of(output) == root_of(d->outputs.items[first]);
        effect->source = first < index ? d->result->outputs[first].source
                                       : add_result(d, fake_storage_value(output));
        add_view_geometry(d, effect, output, sym_const(0));
    }
}

/* Whether an op that gives a view or a copy depending on the layout, such as reshape, gave a view
 * of this storage. */
static bool has_layout_dependent_view(const trace *finished, const tensor_storage *storage)
{
    for (int i = 0; i < finished->views.count; i++) {
        const view_or_copy *each = &finished->views.items[i];
        if (each->storages[0] == storage && each->storages[1] == storage)
            return true;
    }
    return false;
}

static void describe_outputs(effects_builder *d, const trace *finished, bool keeps_aliases)
{
    for (int i = 0; i < d->outputs.count; i++) {
        output_effect *effect = &d->result->outputs[i];
        if (keeps_aliases)
            find_alias(d, i);
        effect->state = history_state_of(d->outputs.items[i]);
        effect->may_be_copy = effect->kind != OUTPUT_NEW &&
                              has_layout_dependent_view(finished, d->outputs.items[i]->storage);
        bool may_be_new_tensor = effect->kind == OUTPUT_EXTERNAL
                                     ? effect->may_be_copy && modes_grad_enabled()
                                     : effect->kind != OUTPUT_REPEATED;
        effect->has_node =
            effect->state & HISTORY_HAS_NODE && may_be_new_tensor && d->result->guards_autograd;
        effect->is_number = d->outputs.items[i]->is_number;
        d->result->is_recorded |= effect->has_node;
        d->result->is_simple &= effect->kind == OUTPUT_NEW && !effect->is_number;
    }
    if (d->geometry.count > 0)
        d->result->geometry = add_geometry(d, &d->geometry);
}

call_effects *effects_of_trace(const signature *sig, const trace *finished,
                               dg_tensor *const *inputs, dg_tensors outputs, bool keeps_aliases,
                               ir_node_vec *results)
{
    arena *owner = sig->space->arena;
    int count = sig->spec_count + finished->captured_tensors.count;
    call_effects *result = ARENA_NEW(owner, call_effects);
    *result = (call_effects){.external_count = count,
                             .external = ARENA_ARRAY(owner, external_tensor, count),
                             .output_count = outputs.count,
                             .outputs = ARENA_ARRAY(owner, output_effect, outputs.count),
                             .guards_autograd = finished->reads_autograd,
                             .mode = modes_now(),
                             .runs_backward = finished->runs_backward,
                             .is_simple = true};
    effects_builder d = {owner,   result,  ARENA_ARRAY(scratch(), dg_tensor *, count),
                         outputs, results, {0}};
    for (int i = 0; i < count; i++)
        d.fakes[i] = i < sig->spec_count
                         ? inputs[i]
                         : finished->captured_tensors.items[i - sig->spec_count].fake;
    describe_writes(&d, sig, finished);
    describe_external(&d, sig, finished);
    describe_outputs(&d, finished, keeps_aliases);
    expect_no_shared_writes(&d);
    for (int i = 0; i < sig->spec_count; i++)
        result->is_simple &= !result->external[i].uses_storage_offsets;
    result->is_simple &= !result->guards_autograd && result->write_count == 0;
    return result;
}

bool effects_same(const call_effects *a, const call_effects *b)
{
    bool same = a->write_count == b->write_count && a->external_count == b->external_count &&
                a->guards_autograd == b->guards_autograd && a->runs_backward == b->runs_backward;
    for (int i = 0; same && i < a->write_count; i++)
        same = a->writes[i].count == b->writes[i].count &&
               a->writes[i].part_count == b->writes[i].part_count;
    for (int i = 0; same && i < a->external_count; i++)
        same = a->external[i].captured == b->external[i].captured &&
               a->external[i].uses_storage_offsets == b->external[i].uses_storage_offsets &&
               a->external[i].gets_history == b->external[i].gets_history;
    for (int i = 0; same && i < a->output_count; i++)
        same = a->outputs[i].kind == b->outputs[i].kind &&
               a->outputs[i].source == b->outputs[i].source &&
               a->outputs[i].may_be_copy == b->outputs[i].may_be_copy &&
               a->outputs[i].is_number == b->outputs[i].is_number &&
               a->outputs[i].has_base == b->outputs[i].has_base &&
               a->outputs[i].state == b->outputs[i].state;
    return same;
}
