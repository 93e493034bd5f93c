#include "jit/call/apply_effects.h"

#include "base/error.h"
#include "frontend/tensor/scope.h"
#include "frontend/tensor/storage.h"
#include "jit/compile/backward_pass.h"
#include "runtime/view.h"

static bool all_parts_bypass_autograd(modes mode, const dg_tensor *tensor)
{
    if (!tensor || tensor->poison)
        return true;
    bool all = !tensor->storage || tensor_always_bypasses_autograd(tensor) ||
               state_bypasses_autograd(mode, history_state_of(tensor));
    for (int i = 0; i < tensor->part_count; i++)
        all = all && all_parts_bypass_autograd(mode, tensor->parts[i].tensor);
    return all;
}

bool inputs_bypass_autograd(dg_tensor *const *inputs, int count)
{
    modes mode = modes_now();
    bool all = true;
    for (int i = 0; i < count; i++)
        all = all && all_parts_bypass_autograd(mode, inputs[i]);
    return all;
}

/* The external tensor at `index`: an input or a captured tensor. NULL if the call lacks it. */
static dg_tensor *external_at(const rt_route *route, dg_tensor *const *inputs, int index)
{
    if (index < route->spec_count)
        return arguments_find(inputs, &route->specs[index].key);
    return route->effects->external[index].captured;
}

static dg_tensor **list_external(const rt_route *route, dg_tensor *const *inputs)
{
    dg_tensor **external = ARENA_ARRAY(scratch(), dg_tensor *, route->effects->external_count);
    for (int i = 0; i < route->effects->external_count; i++)
        external[i] = external_at(route, inputs, i);
    return external;
}

bool effects_fit_call(const rt_route *route, dg_tensor *const *inputs, int count)
{
    const call_effects *effects = route->effects;
    modes mode = modes_now();
    if (!effects)
        return inputs_bypass_autograd(inputs, count);
    bool fits = !effects->guards_autograd || (mode.no_grad == effects->mode.no_grad &&
                                              mode.inference == effects->mode.inference);
    for (int i = 0; fits && i < effects->external_count; i++) {
        const dg_tensor *each = external_at(route, inputs, i);
        fits = effects->guards_autograd && each && !each->poison
                   ? history_state_of(each) == effects->external[i].state
                   : all_parts_bypass_autograd(mode, each);
    }
    return fits;
}

static tensor_storage *storage_of_operand(const rt_route *route, dg_tensor *const *inputs,
                                          int index)
{
    if (index < route->spec_count)
        return arguments_find(inputs, &route->specs[index].key)->storage;
    const char *plain = (const char *)route->captured_storages[index - route->spec_count];
    return ((const dg_tensor *)(plain - offsetof(dg_tensor, plain)))->storage;
}

static void expect_writable_storages(const rt_route *route, dg_tensor *const *inputs)
{
    for (int i = 0; i < route->write_count; i++) {
        const tensor_storage *storage = storage_of_operand(route, inputs, i);
        const char *name = i < route->spec_count ? route->specs[i].name : "a captured tensor";
        if (route->writes[i].count > 0 && (storage->frozen || storage->is_read_only))
            raise_error(DG_ERROR_FROZEN, "the model changes %s, which is %s; use a clone of it",
                        name, storage->frozen ? "frozen" : "read-only");
    }
}

static void expect_whole_storages(const rt_route *route, dg_tensor *const *inputs)
{
    for (int i = 0; i < route->spec_count; i++) {
        if (route->effects->external[i].uses_storage_offsets &&
            !tensor_fills_storage(external_at(route, inputs, i)))
            raise_at(route->specs[i].name, DG_ERROR_UNSUPPORTED,
                     "the model uses offsets in the storage of '%s', which is a view of only a "
                     "part of it; pass a clone",
                     route->specs[i].name);
    }
}

/* The trace assumed that the external tensors are distinct, each with its own gradient. */
static void expect_distinct_histories(const rt_route *route, dg_tensor *const *inputs)
{
    for (int i = 0; i < route->spec_count; i++) {
        const dg_tensor *input = external_at(route, inputs, i);
        for (int k = i + 1; history_is_tracked(input) && k < route->effects->external_count; k++) {
            if (external_at(route, inputs, k) == input)
                raise_at(route->specs[i].name, DG_ERROR_OVERLAP,
                         "the model computes gradients, and gets '%s' twice; pass or capture a "
                         "tensor that requires grad only once",
                         route->specs[i].name);
        }
    }
}

grad_node *effects_before_run(const rt_route *route, dg_tensor *const *inputs)
{
    const call_effects *effects = route->effects;
    expect_writable_storages(route, inputs);
    if (!effects)
        return NULL;
    expect_whole_storages(route, inputs);
    if (effects->runs_backward)
        expect_distinct_histories(route, inputs);
    if (!effects->is_recorded)
        return NULL;
    return backward_pass_record(effects->backward_pass, list_external(route, inputs));
}

/* Adds each written storage's count of writes to its version, once even if several operands share
 * it. */
static void bump_versions(const rt_route *route, dg_tensor *const *inputs)
{
    for (int i = 0; i < route->write_count; i++) {
        tensor_storage *storage = storage_of_operand(route, inputs, i);
        bool is_first = route->writes[i].count > 0;
        for (int k = route->writes[i].group; is_first && k < i; k++)
            is_first = route->writes[k].group != route->writes[i].group ||
                       storage_of_operand(route, inputs, k) != storage;
        if (is_first)
            storage->version += route->writes[i].count;
    }
}

typedef struct output_builder {
    const rt_invocation *invocation;
    const rt_route *route;
    /* A copy of the list, since the caller's outputs may overwrite its inputs. */
    dg_tensor *const *external;
    grad_node *node;
    dg_tensor **roots; /* By result: the base tensor of the outputs that view it. */
} output_builder;

static dg_tensor *new_result(const output_builder *f, int result, const output_effect *effect)
{
    dg_tensor *created = tensor_from_descriptor(&f->invocation->results[result]);
    if (f->route->effects->guards_autograd)
        created->storage->is_inference = effect->state & HISTORY_INFERENCE;
    return created;
}

/* A view with the sizes of `like`, or NULL if the base's storage is too short for it. */
static dg_tensor *view_of(const dg_tensor *base, const rt_view *geometry, const rt_tensor *like)
{
    dg_shape sizes = {0};
    tensor_layout layout = {.offset = sym_offset(base->layout.offset, geometry->offset)};
    for (int axis = 0; axis < like->rank; axis++) {
        shape_append(&sizes, sym_const(like->sizes[axis]));
        layout.strides[axis] = sym_const(geometry->strides[axis]);
    }
    if (layout.offset.value < 0 ||
        (rt_tensor_numel(like) > 0 &&
         tensor_extent(&sizes, &layout).value > base->storage->length.value))
        return NULL;
    return tensor_new_view(base, &sizes, &layout, NULL);
}

static dg_tensor *new_view(const output_builder *f, int index, const output_effect *effect)
{
    const call_effects *effects = f->route->effects;
    bool is_external = effect->kind == OUTPUT_EXTERNAL_VIEW;
    if (!is_external && !f->roots[effect->source])
        f->roots[effect->source] = new_result(f, effect->source, effect);
    dg_tensor *base = is_external ? f->external[effect->source] : f->roots[effect->source];
    bool was_copied = is_external && effect->source < f->route->spec_count &&
                      f->route->specs[effect->source].layout == LAYOUT_COPIED;
    const rt_tensor *like = &f->invocation->results[index];
    rt_view geometry =
        rt_view_read(&f->invocation->results[effects->geometry], effect->geometry, like);
    bool exists = !was_copied || rt_view_rebase(&geometry, like, &base->plain);
    dg_tensor *view = exists ? view_of(base, &geometry, like) : NULL;
    if (!view)
        return new_result(f, index, effect);
    if (effect->has_base)
        history_note_view(view, base);
    if (effects->guards_autograd && (effect->has_base || effect->state & HISTORY_REQUIRES_GRAD))
        view->history.creation = history_creation(effect->state);
    /* Treat it as a view made under no_grad, which restricts writes through it. No external tensor
     * has the history that such a write would have to rewrite. */
    if (effect->has_node && !(is_external && effect->has_base))
        view->history.creation = DG_CREATION_NO_GRAD_MODE;
    return view;
}

static bool has_copied_input(const output_builder *f)
{
    for (int i = 0; i < f->route->spec_count; i++) {
        if (f->route->specs[i].layout == LAYOUT_COPIED &&
            !rt_tensor_is_contiguous(&f->external[i]->plain))
            return true;
    }
    return false;
}

static dg_tensor *make_output(const output_builder *f, int index, dg_tensor *const *earlier)
{
    const output_effect *effect = &f->route->effects->outputs[index];
    if (effect->kind == OUTPUT_REPEATED)
        return earlier[effect->source];
    bool is_new = effect->kind == OUTPUT_NEW || (effect->may_be_copy && has_copied_input(f));
    if (!is_new && effect->kind == OUTPUT_EXTERNAL)
        return scope_adopt(tensor_retain(f->external[effect->source]));
    dg_tensor *result = is_new ? new_result(f, index, effect) : new_view(f, index, effect);
    if (effect->has_node)
        history_set(result, f->node, index);
    else if (f->route->effects->guards_autograd && effect->kind == OUTPUT_NEW)
        result->history.requires_grad = effect->state & HISTORY_REQUIRES_GRAD;
    result->is_number = effect->is_number;
    return result;
}

void effects_after_run(const rt_invocation *invocation, const rt_route *route,
                       dg_tensor *const *inputs, grad_node *node, dg_tensor **outputs)
{
    const call_effects *effects = route->effects;
    bump_versions(route, inputs);
    if (!effects || effects->is_simple) {
        for (int i = 0; outputs && i < route->output_count; i++)
            outputs[i] = tensor_from_descriptor(&invocation->results[i]);
        return;
    }
    for (int i = 0; i < route->spec_count; i++) {
        dg_tensor *input = external_at(route, inputs, i);
        if (effects->external[i].gets_history)
            history_note_write(input, history_edge_to(node, route->output_count + i, input),
                               node->name);
    }
    if (node)
        backward_pass_note_versions(node);
    if (!outputs)
        return;
    output_builder f = {invocation, route, list_external(route, inputs), node,
                        ARENA_ARRAY(scratch(), dg_tensor *, invocation->result_count)};
    for (int i = 0; i < route->output_count; i++)
        outputs[i] = make_output(&f, i, outputs);
}
