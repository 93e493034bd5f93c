#include "jit/function/variant.h"

#include "base/error.h"
#include "frontend/model/model.h"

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

static dg_tensor_info *describe_tensor(arena *owner, const char *name, dg_dtype dtype,
                                       const dg_shape *sizes)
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
    const signature *inputs = subject->proven.signature;
    arena *owner = inputs->space->arena;
    const dg_tensor_info **list = ARENA_ARRAY(owner, const dg_tensor_info *, inputs->spec_count);
    for (int i = 0; i < inputs->spec_count; i++) {
        const input_spec *spec = &inputs->specs[i];
        dg_shape sizes = {0};
        for (int axis = 0; axis < spec->rank; axis++) {
            int id = spec->size_dims[axis];
            shape_append(&sizes, id == NO_DIM ? sym_const(spec->fixed_sizes[axis])
                                              : inputs->space->dims.items[id].symbol);
        }
        dg_tensor_info *info = describe_tensor(owner, spec->name, spec->dtype, &sizes);
        info->layout = spec_layout_text(owner, spec);
        list[i] = info;
    }
    subject->info.input_count = inputs->spec_count;
    subject->info.inputs = list;
}

static void describe_outputs(variant *subject, const dg_model *model, const ir_graph *graph)
{
    arena *owner = subject->proven.signature->space->arena;
    const dg_tensor_info **list =
        ARENA_ARRAY(owner, const dg_tensor_info *, model->info.output_count);
    for (int i = 0; i < model->info.output_count; i++) {
        const ir_node *value = graph->outputs.items[i];
        list[i] = describe_tensor(owner, model->info.outputs[i]->name, value->dtype, &value->shape);
    }
    subject->info.output_count = model->info.output_count;
    subject->info.outputs = list;
}

void variant_describe_checks(variant *subject)
{
    const space *dims = subject->proven.signature->space;
    describe_inputs(subject);
    subject->info.declarations = describe_guards(dims->arena, &dims->declared);
    subject->info.guards = describe_guards(dims->arena, &subject->proven.guards.kept);
    subject->info.dropped = describe_guards(dims->arena, &subject->proven.guards.dropped);
    guard_vec requirements = requirements_with_implied_marked(&subject->proven.requirements);
    subject->info.requirements = describe_guards(dims->arena, &requirements);
}

variant *variant_new(const dg_model *model, signature *inputs, const path *taken, bool validates)
{
    const space *dims = inputs->space;
    variant *result = ARENA_NEW(dims->arena, variant);
    result->proven = proven_path_of(inputs, taken, validates);
    result->effects = taken->traced->effects;
    result->write_count = result->effects->write_count;
    result->writes = result->effects->writes;
    variant_describe_checks(result);
    describe_outputs(result, model, taken->graph);
    guard_vec assertions = path_run_time_checks(taken);
    guard_vec specialized = path_auto_dims_made_constant(dims, taken);
    result->info.assertions = describe_guards(dims->arena, &assertions);
    result->info.specialized = describe_guards(dims->arena, &specialized);
    return result;
}

/* An upper bound on the sum of the byte counts, or -1 if there is none. */
static int64_t worst_case(const sym *bytes, int count)
{
    int64_t max = sym_upper_bound_of_sum(bytes, count);
    return max == INT64_MAX ? -1 : max;
}

void variant_set_memory(variant *subject, const path *taken, codegen_memory memory)
{
    const ir_node_vec *outputs = &taken->graph->outputs;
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
    const space *dims = subject->proven.signature->space;
    const trace *finished = &taken->traced->trace;
    rt_program_defer(dims->arena, code->program);
    subject->program = code->program;
    for (int i = 0; i < finished->graph->parameters.count; i++)
        VEC_PUSH(dims->arena, &subject->parameters,
                 sym_find_symbol(dims->env, finished->graph->parameters.items[i]->name)->id);
    for (int i = 0; i < finished->captured_storages.count; i++) {
        tensor_defer(dims->arena, tensor_retain(finished->captured_storages.items[i].real));
        VEC_PUSH(dims->arena, &subject->captured_storages,
                 &finished->captured_storages.items[i].real->plain);
    }
    for (int i = 0; i < finished->graph->custom_ops.count; i++)
        VEC_PUSH(dims->arena, &subject->custom_ops, finished->graph->custom_ops.items[i]);
    subject->info.kernel_count = code->kernel_count;
    subject->info.launch_count = rt_program_launch_count(code->program);
    subject->info.seconds = code->seconds;
    variant_set_memory(subject, taken, code->memory);
}
