#include "jit/tracing/tracer.h"

#include "base/error.h"
#include "frontend/foreign/foreign.h"
#include "frontend/tensor/storage.h"
#include "frontend/trace/captured_tensors.h"
#include "frontend/trace/dependencies.h"
#include "guards/survey/trace_env.h"
#include "ir/build.h"
#include "jit/tracing/arguments.h"
#include "jit/tracing/overlaps.h"
#include "jit/tracing/padding.h"

typedef struct traced_model {
    const dg_model *model;
    const dg_options *options;
} traced_model;

/* One trace in progress. */
typedef struct trace_run {
    const dg_model *model;
    const char *padding;
    const trace_task *task;
    traced *result;
    sym_env *env;
    void *program; /* The program that a foreign tracer captured or interpreted. */
} trace_run;

static sym size_of_dim(const trace_run *r, int id)
{
    sym size = sym_simplify(trace_env_symbol(r->env, &r->task->inputs->space->dims.items[id]));
    const reused_capture *reused = r->task->capture;
    int64_t divisor = reused && id < reused->divisors.count ? reused->divisors.items[id] : 1;
    return divisor == 1 ? size : sym_scale(sym_div(size, sym_const(divisor)), divisor);
}

/* Makes an element of an integer input a dim, and gives its symbol. */
static bool read_input_element(const ir_node *input, int64_t position, void *context, sym *out)
{
    const trace_run *r = context;
    signature *inputs = r->task->inputs;
    if (input->input >= inputs->spec_count)
        return false;
    input_layout layout = inputs->specs[input->input].layout;
    if (layout != LAYOUT_CONTIGUOUS && layout != LAYOUT_COPIED)
        return false;
    const leaf *example = r->task->leaves ? &r->task->leaves->items[input->input] : NULL;
    int64_t value =
        example && example->has_example ? rt_tensor_integer(&example->plain, position) : 1;
    const dim *element = signature_element_dim(inputs, input->input, (int)position, value);
    *out = sym_simplify(trace_env_symbol(r->env, element));
    return true;
}

static ir_node *permuted_input(ir_graph *graph, const input_spec *spec, const dg_shape *sizes,
                               tensor_layout *layout)
{
    dg_shape stored = *sizes;
    int position_of[DG_MAX_RANK] = {0};
    for (int stored_axis = 0; stored_axis < spec->rank; stored_axis++) {
        stored.sizes[stored_axis] = sizes->sizes[spec->order[stored_axis]];
        position_of[spec->order[stored_axis]] = stored_axis;
    }
    tensor_layout packed = tensor_contiguous_layout(&stored);
    for (int axis = 0; axis < spec->rank; axis++)
        layout->strides[axis] = packed.strides[position_of[axis]];
    return ir_permute(ir_input(graph, spec->dtype, &stored), position_of);
}

static ir_node *strided_input(const trace_run *r, const input_spec *spec, const dg_shape *sizes,
                              tensor_layout *layout)
{
    for (int axis = 0; axis < spec->rank; axis++)
        layout->strides[axis] = size_of_dim(r, spec->stride_dims[axis]);
    sym span = tensor_extent(sizes, layout);
    ir_node *stored = ir_input(r->result->trace.graph, spec->dtype, &(dg_shape){1, {span}});
    return ir_as_strided(stored, sizes, layout->strides, sym_const(0));
}

static dg_tensor *fake_input(const trace_run *r, const input_spec *spec)
{
    ir_graph *graph = r->result->trace.graph;
    dg_shape sizes = {0};
    for (int axis = 0; axis < spec->rank; axis++) {
        int id = spec->size_dims[axis];
        shape_append(&sizes,
                     id == NO_DIM ? sym_const(spec->fixed_sizes[axis]) : size_of_dim(r, id));
    }
    tensor_layout layout = tensor_contiguous_layout(&sizes);
    ir_node *value = NULL;
    if (spec->layout == LAYOUT_PERMUTED)
        value = permuted_input(graph, spec, &sizes, &layout);
    else if (spec->layout == LAYOUT_STRIDED)
        value = strided_input(r, spec, &sizes, &layout);
    else
        value = ir_input(graph, spec->dtype, &sizes);
    if (spec->value_dim != NO_DIM)
        value = ir_cast(ir_sym(graph, size_of_dim(r, spec->value_dim)), spec->dtype);
    dg_tensor *fake = tensor_new_fake(value, &layout);
    fake->storage->length = tensor_extent(&sizes, &layout);
    fake->storage->is_external = true;
    return fake;
}

/* Makes a fake tensor for each flattened input. */
static dg_tensor **fake_inputs(const trace_run *r)
{
    const signature *inputs = r->task->inputs;
    dg_tensor **fakes = ARENA_ARRAY(scratch(), dg_tensor *, inputs->spec_count);
    for (int i = 0; i < inputs->spec_count; i++)
        fakes[i] = fake_input(r, &inputs->specs[i]);
    overlaps_apply(r->task->overlaps, &r->result->trace, fakes);
    for (int i = 0; i < inputs->spec_count; i++) {
        fakes[i]->is_number = inputs->specs[i].is_number;
        fakes[i]->is_external = true;
        history_set_state(fakes[i], inputs->autograd_states[i]);
    }
    return fakes;
}

static void finish_graph(const trace_run *r, dg_tensor *const *inputs, dg_tensor **outputs)
{
    const dg_model *model = r->model;
    ir_node_vec results = {0};
    for (int i = 0; i < model->info.output_count; i++)
        outputs[i] = trace_admit(outputs[i]);
    if (r->padding)
        padding_zero_outputs(r->result->trace.graph,
                             padding_find_input(r->task->inputs, r->padding), outputs,
                             model->info.output_count);
    for (int i = 0; i < model->info.output_count; i++)
        VEC_PUSH(scratch(), &results, trace_value(outputs[i]));
    /* An ONNX graph has value semantics, so views that its importer made are not aliases for the
     * caller. */
    r->result->effects = effects_of_trace(r->task->inputs, &r->result->trace, inputs,
                                          (dg_tensors){model->info.output_count, outputs},
                                          !model->from_file, &results);
    ir_graph_finish(r->result->trace.graph, results.items, results.count);
}

static void end_scope(void *unused)
{
    (void)unused;
    (void)dg_scope_end();
}

/* The body of a foreign tracer's model: it captures, or interprets an earlier capture if one is
 * given. */
static void run_capture(dg_tensor *const *inputs, dg_tensor **outputs, void *context)
{
    CATCH(frame) {
        scope_note_error();
        return;
    }
    trace_run *r = context;
    const captured_model *captured = captured_model_of(r->model);
    const reused_capture *reused = r->task->capture;
    for (int i = 0; reused && i < reused->guards.count; i++) {
        const guard *each = &reused->guards.items[i];
        frame.where = each->where;
        ENSURE(sym_branch(trace_env_import(r->env, each->condition), each->why));
    }
    frame.where = NULL;
    r->program = reused ? reused->program : capture_program(captured, inputs);
    interpret_program(captured, r->program, inputs, outputs);
}

/* Returns the error by which the model refuses the example, or NULL, and raises any other. A bare
 * trace (one that does not assume the declarations) may also fail because it lacks the bounds, so
 * its recoverable errors are all returned. */
static const dg_error *run_model(trace_run *r, arena *owner)
{
    CATCH(frame) {
        dg_status kind = error_status();
        bool refuses = kind == DG_ERROR_SHAPE || kind == DG_ERROR_DTYPE || kind == DG_ERROR_INDEX;
        if (r->task->is_bare ? must_propagate_error(kind) : !refuses)
            raise_again();
        return error_keep(owner, dg_last_error());
    }
    frame.where = NULL;
    dg_model capturing = {.info = r->model->info, .body = run_capture, .user = r};
    const dg_model *model = captured_model_of(r->model) ? &capturing : r->model;
    if (dg_scope_begin() != DG_OK)
        raise_again();
    arena_defer(scratch(), end_scope, NULL);
    trace_activate(scratch(), &r->result->trace);
    dg_tensor **outputs = ARENA_ARRAY(scratch(), dg_tensor *, model->info.output_count);
    modes_set_scoped((modes){.no_grad = modes_now().no_grad, .inference = modes_now().inference});
    dg_tensor **inputs = fake_inputs(r);
    const signature *sig = r->task->inputs;
    if (r->padding)
        padding_require_sizes(r->result->trace.graph, padding_find_input(sig, r->padding),
                              r->padding);
    model_invoke(model, arguments_assemble(model, sig->specs, sig->spec_count, inputs), outputs);
    trace_find_branching_views(&r->result->trace);
    finish_graph(r, inputs, outputs);
    return NULL;
}

static const char *const *input_names(const signature *inputs, const ir_graph *graph)
{
    const char **names = ARENA_ARRAY(scratch(), const char *, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++)
        names[i] = i < inputs->spec_count ? inputs->specs[i].name : "a captured tensor";
    return names;
}

static path *trace_once(const traced_model *source, const trace_task *task, int_vec branching_views)
{
    arena *owner = scratch();
    trace_run *r = ARENA_NEW(owner, trace_run);
    *r = (trace_run){source->model, source->options->padding, task, ARENA_NEW(owner, traced),
                     .env = trace_env_new(owner, task)};
    trace *active = &r->result->trace;
    active->owner = owner;
    active->branching_views = branching_views;
    active->graph = ir_graph_new(owner, r->env, true);
    active->rules = (ir_element_rules){true, read_input_element, r, .tables = IR_EXACT_TABLES};
    active->ops =
        source->options->dump_dir ? ARENA_COPY(owner, text, &(text){.owner = owner}, 1) : NULL;

    path *traced_path = ARENA_NEW(owner, path);
    traced_path->traced = r->result;
    traced_path->error = run_model(r, owner);
    if (!traced_path->error)
        freeze_captured_locals(active);
    traced_path->failed_last = sym_example_failed(r->env);
    traced_path->predicates = trace_env_predicates(task->inputs->space, r->env);
    traced_path->graph = active->graph;
    traced_path->input_names = input_names(task->inputs, active->graph);
    traced_path->reads_strides = active->reads_strides;
    traced_path->program = r->program;
    return traced_path;
}

static path *trace_model(const trace_task *task, const void *context)
{
    if (trace_graph())
        raise_error(DG_ERROR_ARGUMENT, "a function cannot be traced again inside a trace");
    path *traced_path = trace_once(context, task, (int_vec){0});
    while (traced_path->traced->trace.needs_retrace)
        traced_path = trace_once(context, task, traced_path->traced->trace.branching_views);
    return traced_path;
}

static bool have_same_effects(const path *one, const path *other)
{
    const stand_in_vec *a = &one->traced->trace.captured_storages;
    const stand_in_vec *b = &other->traced->trace.captured_storages;
    bool same = a->count == b->count && effects_same(one->traced->effects, other->traced->effects);
    for (int i = 0; same && i < a->count; i++)
        same = a->items[i].real->storage == b->items[i].real->storage;
    return same;
}

tracer tracer_of_model(const dg_model *model, const dg_options *options)
{
    traced_model source = {model, options};
    return (tracer){.trace = trace_model,
                    .context = ARENA_COPY(scratch(), traced_model, &source, 1),
                    .is_artifact = !model->body,
                    .find_overlaps = overlaps_find,
                    .have_same_effects = captured_model_of(model) ? have_same_effects : NULL};
}
