#include "jit/prove/tracing.h"

#include "base/clock.h"
#include "base/error.h"
#include "frontend/tensor/storage.h"
#include "frontend/trace/capture.h"
#include "frontend/trace/dependencies.h"
#include "ir/build.h"
#include "jit/prove/overlaps.h"

/* Each trace would build a list of sizes anew, so a long one with a path for each size would cost
 * its square. After this many paths, a trace is told only the range and step of such a list. It may
 * then record a condition that the list implies, which the survey and the minimal guards settle. */
#define MOST_PATHS_WITH_LISTS 32
#define LONGEST_CHEAP_LIST 32

typedef struct run {
    tracing *job;
    traced *result;
    sym_env *env;
} run;

/* Each trace has an environment of its own, with a symbol for each of the plan's dims. */
static sym own_symbol(sym_env *env, const dim *subject)
{
    const sym_symbol *known = sym_find_symbol(env, subject->name);
    if (known)
        return known->self;
    return sym_new_backed(env, subject->name, sym_range_of(subject->symbol), subject->example);
}

static sym same_named(const sym_symbol *symbol, void *env)
{
    return sym_find_symbol(env, symbol->name)->self;
}

sym tracing_import(sym_env *env, sym condition)
{
    return sym_map(condition, same_named, env);
}

static void assume_all(sym_env *env, const guard_vec *facts)
{
    for (int i = 0; i < facts->count; i++)
        sym_assume(tracing_import(env, facts->items[i].condition));
}

static void assume_declarations(sym_env *env, const space *dims, bool skips_long_lists)
{
    map skipped = {0};
    for (int i = 0; i < dims->declarations.dims.count; i++) {
        const declaration *set = &dims->declarations.dims.items[i];
        const sym_symbol *symbol = sym_find_symbol(env, set->name);
        /* 8, 16 and 32 are multiples of 8, which kernels can use. */
        if (symbol && set->kind == DECLARED_SET) {
            declaration steps = declaration_of_range(set->min, set->max, declaration_step(set));
            sym_assume(declaration_condition(&steps, symbol->self));
            if (skips_long_lists && set->size_count > LONGEST_CHEAP_LIST)
                map_add_string(scratch(), &skipped, set->name);
        }
    }
    for (int i = 0; i < dims->declared.count; i++) {
        const guard *each = &dims->declared.items[i];
        if (!each->dim || !map_get_string(&skipped, each->dim))
            sym_assume(tracing_import(env, each->condition));
    }
}

static sym size_of_dim(const run *r, int id)
{
    sym size = sym_simplify(own_symbol(r->env, &r->job->plan->space->dims.items[id]));
    int64_t unit = id < r->job->units.count ? r->job->units.items[id] : 1;
    return unit == 1 ? size : sym_scale(sym_div(size, sym_const(unit)), unit);
}

static bool read_argument(const ir_node *input, int64_t position, void *context, sym *out)
{
    const run *r = context;
    plan *inputs = r->job->plan;
    if (input->input >= inputs->form_count)
        return false;
    input_layout layout = inputs->forms[input->input].layout;
    if (layout != LAYOUT_CONTIGUOUS && layout != LAYOUT_COPIED)
        return false;
    const leaf *example = r->job->leaves ? &r->job->leaves->items[input->input] : NULL;
    int64_t value = example && example->tensor ? rt_tensor_integer(&example->plain, position) : 1;
    const dim *element = plan_element_dim(inputs, input->input, (int)position, value);
    *out = sym_simplify(own_symbol(r->env, element));
    return true;
}

static ir_node *permuted_input(ir_graph *graph, const input_form *form, const shape *sizes,
                               tensor_layout *layout)
{
    shape stored = *sizes;
    int place_of[DG_MAX_RANK] = {0};
    for (int place = 0; place < form->rank; place++) {
        stored.sizes[place] = sizes->sizes[form->order[place]];
        place_of[form->order[place]] = place;
    }
    tensor_layout packed = tensor_contiguous_layout(&stored);
    for (int axis = 0; axis < form->rank; axis++)
        layout->strides[axis] = packed.strides[place_of[axis]];
    return ir_permute(ir_input(graph, form->dtype, &stored), place_of);
}

static ir_node *strided_input(const run *r, const input_form *form, const shape *sizes,
                              tensor_layout *layout)
{
    for (int axis = 0; axis < form->rank; axis++)
        layout->strides[axis] = size_of_dim(r, form->stride_dims[axis]);
    sym span = tensor_extent(sizes, layout);
    ir_node *stored = ir_input(r->result->trace.graph, form->dtype, &(shape){1, {span}});
    return ir_as_strided(stored, sizes, layout->strides, sym_const(0));
}

static dg_tensor *fake_input(const run *r, const input_form *form)
{
    ir_graph *graph = r->result->trace.graph;
    shape sizes = {0};
    for (int axis = 0; axis < form->rank; axis++) {
        int id = form->size_dims[axis];
        shape_append(&sizes,
                     id == NO_DIM ? sym_const(form->fixed_sizes[axis]) : size_of_dim(r, id));
    }
    tensor_layout layout = tensor_contiguous_layout(&sizes);
    ir_node *value = NULL;
    if (form->layout == LAYOUT_PERMUTED)
        value = permuted_input(graph, form, &sizes, &layout);
    else if (form->layout == LAYOUT_STRIDED)
        value = strided_input(r, form, &sizes, &layout);
    else
        value = ir_input(graph, form->dtype, &sizes);
    if (form->value_dim != NO_DIM)
        value = ir_cast(ir_sym(graph, size_of_dim(r, form->value_dim)), form->dtype);
    dg_tensor *fake = tensor_new_fake(value, &layout);
    fake->storage->length = tensor_extent(&sizes, &layout);
    fake->storage->is_outside = true;
    return fake;
}

/* By form. */
static dg_tensor **fake_inputs(const run *r)
{
    const plan *inputs = r->job->plan;
    dg_tensor **fakes = ARENA_ARRAY(scratch(), dg_tensor *, inputs->form_count);
    for (int i = 0; i < inputs->form_count; i++)
        fakes[i] = fake_input(r, &inputs->forms[i]);
    overlaps_apply(&r->job->overlaps, &r->result->trace, fakes);
    for (int i = 0; i < inputs->form_count; i++) {
        fakes[i]->is_number = inputs->forms[i].is_number;
        fakes[i]->is_outside = true;
        history_imitate(fakes[i], inputs->states[i]);
    }
    return fakes;
}

static void finish_graph(const run *r, dg_tensor *const *inputs, dg_tensor **outputs)
{
    const dg_model *model = r->job->model;
    ir_node_vec results = {0};
    for (int i = 0; i < model->info.output_count; i++) {
        outputs[i] = trace_admit(outputs[i]);
        VEC_PUSH(scratch(), &results, trace_value(outputs[i]));
    }
    /* A file's graph has values and no views, whatever its importer made of them. */
    r->result->effects = effects_of_trace(r->job->plan, &r->result->trace, inputs,
                                          (dg_tensors){model->info.output_count, outputs},
                                          !model->from_file, &results);
    ir_graph_finish(r->result->trace.graph, results.items, results.count);
}

static void end_scope(void *unused)
{
    (void)unused;
    (void)dg_scope_end();
}

/* Returns the error by which the model refuses the example, or NULL, and raises any other. A bare
 * trace may also fail for want of the bounds, and has then shown all that it can. */
static const dg_error *run_model(run *r, arena *owner, bool bare)
{
    CATCH(frame) {
        dg_status kind = error_status();
        bool refuses = kind == DG_ERROR_SHAPE || kind == DG_ERROR_DTYPE || kind == DG_ERROR_INDEX;
        if (bare ? ends_every_trial(kind) : !refuses)
            raise_again();
        return error_keep(owner, dg_last_error());
    }
    frame.where = NULL;
    const dg_model *model = r->job->model;
    if (dg_scope_begin() != DG_OK)
        raise_again();
    arena_defer(scratch(), end_scope, NULL);
    trace_activate(scratch(), &r->result->trace);
    dg_tensor **outputs = ARENA_ARRAY(scratch(), dg_tensor *, model->info.output_count);
    modes_hold((modes){.no_grad = modes_now().no_grad, .inference = modes_now().inference});
    dg_tensor **inputs = fake_inputs(r);
    const plan *subject = r->job->plan;
    model_invoke(model, arguments_assemble(model, subject->forms, subject->form_count, inputs),
                 outputs);
    trace_settle_views(&r->result->trace);
    finish_graph(r, inputs, outputs);
    return NULL;
}

static const char *const *input_names(const plan *inputs, const ir_graph *graph)
{
    const char **names = ARENA_ARRAY(scratch(), const char *, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++)
        names[i] = i < inputs->form_count ? inputs->forms[i].name : "a captured tensor";
    return names;
}

static guard_vec import_events(space *dims, const sym_env *env)
{
    guard_vec imported = {0};
    const sym_event_vec *events = sym_events(env);
    for (int i = 0; i < events->count; i++) {
        const sym_event *event = &events->items[i];
        if (event->kind != SYM_ASSERTION)
            VEC_PUSH(dims->arena, &imported,
                     (guard){event->kind, space_import(dims, event->condition),
                             arena_strdup(dims->arena, event->where),
                             .why = arena_strdup(dims->arena, event->why)});
    }
    return imported;
}

static path *trace_once(tracing *job, bool bare, int_vec settled_views)
{
    arena *owner = scratch();
    run *r = ARENA_NEW(owner, run);
    *r = (run){job, ARENA_NEW(owner, traced), sym_env_new(owner)};
    space *dims = r->job->plan->space;
    for (int id = 0; id < dims->dims.count; id++)
        own_symbol(r->env, &dims->dims.items[id]);
    assume_all(r->env, &dims->pinned);
    if (!bare)
        assume_declarations(r->env, dims, job->whole_count > MOST_PATHS_WITH_LISTS);
    trace *own = &r->result->trace;
    own->owner = owner;
    own->settled_views = settled_views;
    own->graph = ir_graph_new(owner, r->env, true);
    own->rules = (ir_element_rules){true, read_argument, r, IR_EXACT_TABLES};
    own->ops = r->job->notes_ops ? ARENA_COPY(owner, text, &(text){.owner = owner}, 1) : NULL;

    path *found = ARENA_NEW(owner, path);
    found->traced = r->result;
    found->error = run_model(r, owner, bare);
    if (!found->error)
        capture_settle_locals(own);
    found->failed_last = sym_example_failed(r->env);
    found->events = import_events(dims, r->env);
    found->graph = own->graph;
    found->input_names = input_names(job->plan, own->graph);
    return found;
}

path *tracing_run(bool bare, void *context)
{
    tracing *job = context;
    double start = clock_seconds();
    path *found = trace_once(job, bare, (int_vec){0});
    while (found->traced->trace.unsettled_views)
        found = trace_once(job, bare, found->traced->trace.settled_views);
    job->whole_count += !bare && !found->error;
    job->seconds += clock_seconds() - start;
    return found;
}
