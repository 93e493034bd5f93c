#include "jit/variant.h"

#include "base/error.h"
#include "guards/broadcast_chains.h"
#include "guards/simplest.h"
#include "guards/verdict.h"
#include "jit/prove/tracing.h"

variant_vec variants_in_order(const variant_vec *variants)
{
    variant_vec ordered = {0};
    for (int is_hot = 1; is_hot >= 0; is_hot--) {
        for (int id = 0; id < variants->count; id++) {
            if (variants->items[id]->is_for_hot_sizes == is_hot)
                VEC_PUSH(scratch(), &ordered, variants->items[id]);
        }
    }
    return ordered;
}

dg_guard_list describe_guards(arena *owner, const guard_vec *list)
{
    const dg_guard_info **items = ARENA_ARRAY(owner, const dg_guard_info *, list->count);
    for (int i = 0; i < list->count; i++) {
        const guard *each = &list->items[i];
        dg_guard_info info = {arena_strdup(owner, guard_text(each)),
                              arena_strdup(owner, each->where), arena_strdup(owner, each->why),
                              arena_strdup(owner, each->implied_by)};
        items[i] = ARENA_COPY(owner, dg_guard_info, &info, 1);
    }
    return (dg_guard_list){list->count, items};
}

static dg_tensor_info *describe_tensor(arena *owner, const char *name, dg_dtype dtype,
                                       const shape *sizes)
{
    int64_t *fixed = ARENA_ARRAY(owner, int64_t, sizes->rank);
    const char **dims = ARENA_ARRAY(owner, const char *, sizes->rank);
    for (int axis = 0; axis < sizes->rank; axis++) {
        sym size = sym_simplify(sizes->sizes[axis]);
        const sym_symbol *symbol = sym_as_symbol(size);
        fixed[axis] = size.expr ? -1 : size.value;
        if (size.expr)
            dims[axis] = arena_strdup(owner, symbol ? symbol->name : sym_text(size));
    }
    dg_tensor_info info = {
        arena_strdup(owner, name), true, dtype, sizes->rank, fixed, .dims = dims};
    return ARENA_COPY(owner, dg_tensor_info, &info, 1);
}

static void describe_inputs(variant *subject)
{
    const plan *inputs = subject->plan;
    arena *owner = inputs->space->arena;
    const dg_tensor_info **list = ARENA_ARRAY(owner, const dg_tensor_info *, inputs->form_count);
    for (int i = 0; i < inputs->form_count; i++) {
        const input_form *form = &inputs->forms[i];
        shape sizes = {0};
        for (int axis = 0; axis < form->rank; axis++) {
            int id = form->size_dims[axis];
            shape_append(&sizes, id == NO_DIM ? sym_const(form->fixed_sizes[axis])
                                              : inputs->space->dims.items[id].symbol);
        }
        dg_tensor_info *info = describe_tensor(owner, form->name, form->dtype, &sizes);
        info->layout = form_layout_text(owner, form);
        list[i] = info;
    }
    subject->info.input_count = inputs->form_count;
    subject->info.inputs = list;
}

static void describe_outputs(variant *subject, const dg_model *model, const ir_graph *graph)
{
    arena *owner = subject->plan->space->arena;
    const dg_tensor_info **list =
        ARENA_ARRAY(owner, const dg_tensor_info *, model->info.output_count);
    for (int i = 0; i < model->info.output_count; i++) {
        const ir_node *value = graph->outputs.items[i];
        list[i] = describe_tensor(owner, model->info.outputs[i]->name, value->dtype, &value->shape);
    }
    subject->info.output_count = model->info.output_count;
    subject->info.outputs = list;
}

static void add_assertions(guard_vec *checks, const ir_check_vec *assertions)
{
    for (int i = 0; i < assertions->count; i++) {
        const ir_check *each = &assertions->items[i];
        VEC_PUSH(scratch(), checks,
                 (guard){SYM_ASSERTION, each->condition, each->where, .why = each->why});
    }
}

static guard_vec run_time_checks(const ir_graph *graph, guard_vec checks)
{
    if (graph->is_body)
        add_assertions(&checks, &graph->requirements);
    for (int id = 0; id < graph->nodes.count; id++) {
        const ir_node *node = graph->nodes.items[id];
        if (node->op == IR_BIND)
            add_assertions(&checks, &node->bind.assertions);
        for (int i = 0; node->op == IR_REGION && i < rt_control_body_count(&node->region->form);
             i++)
            checks = run_time_checks(node->region->bodies[i], checks);
        if (node->op != IR_CHECK_INDEX)
            continue;
        sym least = node->check.wraps ? sym_neg(node->check.limit) : sym_const(0);
        guard check = {.kind = SYM_ASSERTION, .where = node->where};
        check.why = node->origin > IR_FROM_SIZES ? "the indices come from data"
                                                 : "the indices are computed from sizes";
        check.text = arena_format(scratch(), "%s <= index < %s", sym_text(least),
                                  sym_text(node->check.limit));
        VEC_PUSH(scratch(), &checks, check);
    }
    return checks;
}

static guard_vec auto_dims_made_constant(const space *dims, const path *taken)
{
    guard_vec found = {0};
    for (int id = 0; id < taken->example.count; id++) {
        const dim *each = &dims->dims.items[id];
        const guard *cause = each->mode == DIM_AUTO ? event_that_fixes(dims, taken, each) : NULL;
        if (cause)
            VEC_PUSH(scratch(), &found,
                     (guard){SYM_GUARD, sym_eq(each->symbol, sym_const(taken->example.items[id])),
                             cause->where, .why = cause->why});
    }
    return found;
}

/* Those on strict dims alone were proven after all, or there would be no variant. */
static guard_vec open_requirements(const space *dims, const path *taken)
{
    guard_vec open = {0};
    for (int i = 0; i < taken->events.count; i++) {
        const guard *each = &taken->events.items[i];
        if (each->kind == SYM_REQUIREMENT && !space_is_strict(dims, each->condition))
            VEC_PUSH(scratch(), &open, *each);
    }
    open = broadcast_chains_joined(&open);
    guard_vec kept = {0};
    for (int i = 0; i < open.count; i++) {
        open.items[i].why = arena_strdup(dims->arena, open.items[i].why);
        VEC_PUSH(dims->arena, &kept, open.items[i]);
    }
    return kept;
}

/* Names what implies a requirement on one dim, among the others on that dim alone. A chain of
 * strided layers leaves many. */
static guard_vec with_implied_marked(const guard_vec *requirements)
{
    guard_vec marked = {0};
    guards_append(scratch(), &marked, requirements);
    map by_dim = {0};
    for (int i = marked.count - 1; i >= 0; i--) {
        const sym_symbol *only = simplest_only_dim(marked.items[i].condition);
        if (!only)
            continue;
        void **slot = map_at_pointer(scratch(), &by_dim, only);
        guard_vec *later = *slot ? *slot : (*slot = ARENA_NEW(scratch(), guard_vec));
        if (later->count > 0 && sym_entails(guards_all(later), marked.items[i].condition))
            marked.items[i].implied_by = guards_that_imply(later, marked.items[i].condition);
        else
            VEC_PUSH(scratch(), later, marked.items[i]);
    }
    return marked;
}

void variant_describe_checks(variant *subject)
{
    const space *dims = subject->plan->space;
    describe_inputs(subject);
    subject->info.declarations = describe_guards(dims->arena, &dims->declared);
    subject->info.guards = describe_guards(dims->arena, &subject->guards.kept);
    subject->info.dropped = describe_guards(dims->arena, &subject->guards.dropped);
    guard_vec requirements = with_implied_marked(&subject->requirements);
    subject->info.requirements = describe_guards(dims->arena, &requirements);
}

variant *variant_new(const dg_model *model, plan *inputs, const path *taken, bool validates)
{
    const space *dims = inputs->space;
    const ir_graph *graph = taken->traced->trace.graph;
    variant *made = ARENA_NEW(dims->arena, variant);
    made->plan = inputs;
    made->effects = taken->traced->effects;
    made->write_count = made->effects->write_count;
    made->writes = made->effects->writes;
    guard_vec traced_guards = guards_of_kind(&taken->events, SYM_GUARD);
    made->guards = guards_minimize(dims, &traced_guards);
    if (validates) {
        ir_graph_verify(graph);
        guards_validate(dims, &made->guards);
    }
    made->requirements = open_requirements(dims, taken);
    for (int id = 0; id < taken->example.count; id++)
        VEC_PUSH(dims->arena, &made->example, taken->example.items[id]);

    variant_describe_checks(made);
    describe_outputs(made, model, graph);
    guard_vec assertions = run_time_checks(graph, (guard_vec){0});
    guard_vec specialized = auto_dims_made_constant(dims, taken);
    made->info.assertions = describe_guards(dims->arena, &assertions);
    made->info.specialized = describe_guards(dims->arena, &specialized);
    return made;
}

static int64_t worst_case(const sym *bytes, int count)
{
    int64_t most = sym_upper_bound_of_sum(bytes, count);
    return most == INT64_MAX ? -1 : most;
}

void variant_set_memory(variant *subject, const path *taken, codegen_memory memory)
{
    const ir_node_vec *outputs = &taken->traced->trace.graph->outputs;
    sym *bytes = ARENA_ARRAY(scratch(), sym, outputs->count);
    for (int i = 0; i < outputs->count; i++) {
        int64_t element = (int64_t)dg_dtype_size(outputs->items[i]->dtype);
        bytes[i] = sym_scale(shape_numel(&outputs->items[i]->shape), element);
    }
    subject->info.output_bytes = worst_case(bytes, outputs->count);
    subject->info.workspace_bytes = worst_case(&memory.workspace_bytes, 1);
    subject->info.weight_bytes = memory.weight_bytes;
}

void variant_set_code(variant *subject, const path *taken, const codegen_result *code)
{
    const space *dims = subject->plan->space;
    const trace *own = &taken->traced->trace;
    rt_program_defer(dims->arena, code->program);
    subject->program = code->program;
    for (int i = 0; i < own->graph->parameters.count; i++)
        VEC_PUSH(dims->arena, &subject->parameters,
                 sym_find_symbol(dims->env, own->graph->parameters.items[i]->name)->id);
    for (int i = 0; i < own->captures.count; i++) {
        tensor_defer(dims->arena, tensor_retain(own->captures.items[i].real));
        VEC_PUSH(dims->arena, &subject->captures, &own->captures.items[i].real->plain);
    }
    for (int i = 0; i < own->graph->custom_ops.count; i++)
        VEC_PUSH(dims->arena, &subject->custom_ops, own->graph->custom_ops.items[i]);
    subject->info.kernel_count = code->kernel_count;
    subject->info.launch_count = rt_program_launch_count(code->program);
    subject->info.seconds = code->seconds;
    variant_set_memory(subject, taken, code->memory);
}
