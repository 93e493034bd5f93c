#include "codegen/host/host.h"

#include "base/error.h"
#include "base/limits.h"
#include "base/memory.h"
#include "codegen/host/steps.h"
#include "runtime/custom/invoke.h"

/* An error omits an expression with a larger sym_weight, as too long to read. It still gives the
 * dims' sizes. */
#define MAX_QUOTED_WEIGHT 100

typedef struct writer {
    arena *temporary;
    arena *kept; /* Lives as long as the program. */
    const fused_graph *fused;
    const memory_plan *memory;
    step_list steps;
    VEC(rt_check) checks;
    VEC(rt_symbol) symbols;
    map defined; /* From a symbol to its index in `symbols`. */
    VEC(rt_launch) launches;
    VEC(const void *) resources; /* Their addresses in this process. */
    VEC(rt_resource) sources;    /* Their bytes: for code, the object file. */
    VEC(rt_op_call) op_calls;
    VEC(rt_control) controls;
    VEC(rt_append) appends;
    int_vec unreleased; /* The nodes whose results have not been released. */
    rt_resource_kind code_kind;
    map resource_steps;
    map checked_sizes;
    /* The step for each node, each job's partial results and each workspace segment; -1 until there
     * is one. */
    int *addresses;
    int *segments;
} writer;

static int *no_steps(arena *owner, int count)
{
    int *steps = ARENA_ARRAY(owner, int, count);
    for (int i = 0; i < count; i++)
        steps[i] = -1;
    return steps;
}

static void define_symbol(writer *out, const sym_symbol *symbol, int step)
{
    step_define(&out->steps, symbol, step);
    *map_at_pointer(out->temporary, &out->defined, symbol) =
        ARENA_COPY(out->temporary, int, &out->symbols.count, 1);
    VEC_PUSH(out->kept, &out->symbols, (rt_symbol){arena_strdup(out->kept, symbol->name), step});
}

static int add_check(writer *out, dg_status kind, const char *where, const char *message, sym about)
{
    sym_symbol_vec named = {0};
    sym_collect(out->temporary, about, &named);
    int *symbols = ARENA_ARRAY(out->kept, int, named.count);
    int count = 0;
    for (int i = 0; i < named.count; i++) {
        const int *index = map_get_pointer(&out->defined, named.items[i]);
        if (index)
            symbols[count++] = *index;
    }
    VEC_PUSH(out->kept, &out->checks,
             (rt_check){kind, arena_strdup(out->kept, where), arena_strdup(out->kept, message),
                        count, symbols});
    return out->checks.count - 1;
}

static void require(writer *out, dg_status kind, const char *where, const char *message,
                    sym condition)
{
    int holds = step_size(&out->steps, condition);
    step_add(&out->steps, RT_CHECK, add_check(out, kind, where, message, condition), &holds, 1);
}

static void require_all(writer *out, dg_status kind, const ir_check_vec *checks)
{
    for (int i = 0; i < checks->count; i++) {
        const ir_check *check = &checks->items[i];
        const char *message = sym_weight(check->condition) > MAX_QUOTED_WEIGHT
                                  ? check->why
                                  : arena_format(out->temporary, "%s: %s is false", check->why,
                                                 sym_text(check->condition));
        require(out, kind, check->where, message, check->condition);
    }
}

static int use_resource(writer *out, resource used)
{
    /* Two constants of different lengths can start at one address. */
    void **known = map_at(out->temporary, &out->resource_steps, &used, sizeof used);
    if (!*known) {
        int step = step_leaf(&out->steps, RT_RESOURCE, out->resources.count);
        VEC_PUSH(out->kept, &out->resources, used.address);
        VEC_PUSH(out->kept, &out->sources,
                 used.object ? (rt_resource){out->code_kind, used.object->data, used.object->bytes}
                             : (rt_resource){RT_DATA, used.address, used.bytes});
        (void)rt_buffer_defer(out->kept, rt_buffer_retain(used.buffer));
        (void)rt_buffer_defer(out->kept, rt_buffer_retain(used.object));
        *known = ARENA_COPY(out->temporary, int, &step, 1);
    }
    return *(const int *)*known;
}

static int allocate_output(writer *out, int output)
{
    const ir_node *node = out->fused->graph->outputs.items[output];
    int operands[1 + DG_MAX_RANK] = {step_leaf(&out->steps, RT_NUMBER, node->dtype)};
    for (int axis = 0; axis < node->shape.rank; axis++)
        operands[1 + axis] = step_size(&out->steps, node->shape.sizes[axis]);
    return step_add(&out->steps, RT_OUTPUT, output, operands, 1 + node->shape.rank);
}

static int place_in_workspace(writer *out, const placement *slot)
{
    int *segment = &out->segments[slot->segment];
    if (*segment < 0) {
        int bytes = step_size(&out->steps, out->memory->segment_bytes.items[slot->segment]);
        *segment = step_add(&out->steps, RT_SEGMENT, slot->segment, &bytes, 1);
    }
    int operands[] = {*segment, step_size(&out->steps, slot->offset), 0};
    operands[2] = step_size(&out->steps, slot->bytes);
    return step_add(&out->steps, RT_SUBALLOCATE, 0, operands, 3);
}

static int address_of(writer *out, const fused_node *node)
{
    while (node->storage == STORAGE_APPENDED)
        node = node->operands[0];
    node = fused_memory_owner(node);
    int *address = &out->addresses[node->id];
    if (*address >= 0)
        return *address;
    if (node->storage == STORAGE_OUTPUT)
        return *address = allocate_output(out, node->output);
    if (node->storage == STORAGE_WORKSPACE)
        return *address = place_in_workspace(out, &out->memory->placements[node->id]);
    if (node->op == IR_INPUT)
        return step_leaf(&out->steps, RT_INPUT, node->ir->input);
    ENSURE(node->op == IR_CONSTANT);
    size_t bytes = (size_t)shape_numel(&node->shape).value * dg_dtype_size(node->dtype);
    return use_resource(
        out, (resource){node->ir->constant.buffer, node->ir->constant.data, bytes, NULL});
}

static int address_of_partials(writer *out, int job)
{
    int *address = &out->addresses[out->fused->nodes.count + job];
    if (*address < 0)
        *address = place_in_workspace(out, &out->memory->partials[job]);
    return *address;
}

static void write_index_check(writer *out, const fused_node *node)
{
    const fused_node *source = fused_effect_source(node, 0);
    if (!source)
        return;
    const ir_node *effect = node->ir;
    sym limit = effect->check.limit;
    int operands[4] = {address_of(out, source)};
    operands[1] = step_size(&out->steps, shape_numel(&effect->shape));
    operands[2] = step_size(&out->steps, effect->check.wraps ? sym_neg(limit) : sym_const(0));
    operands[3] = step_size(&out->steps, limit);
    step_add(&out->steps, RT_CHECK_INDEX,
             add_check(out, DG_ERROR_INDEX, effect->where, NULL, sym_const(0)), operands, 4);
}

static void write_bind(writer *out, const fused_node *node)
{
    const ir_node *effect = node->ir;
    int value = 0;
    if (ir_producer(effect)) {
        int operands[] = {address_of(out, node->operands[0]),
                          step_leaf(&out->steps, RT_NUMBER, effect->axis)};
        value = step_add(&out->steps, RT_RESULT_SIZE, effect->result, operands, 2);
    } else {
        int address = address_of(out, fused_effect_source(node, 0));
        value = step_add(&out->steps, RT_READ, 0, &address, 1);
    }
    if (effect->bind.is_hidden)
        step_define(&out->steps, effect->bind.symbol, value);
    else
        define_symbol(out, effect->bind.symbol, value);
    require_all(out, DG_ERROR_ASSERTION, &effect->bind.assertions);
}

static void push_sizes(writer *out, int_vec *operands, const sym *sizes, int count)
{
    for (int i = 0; i < count; i++)
        VEC_PUSH(out->temporary, operands, step_size(&out->steps, sizes[i]));
}

static void push_address(writer *out, int_vec *operands, const fused_node *value)
{
    VEC_PUSH(out->temporary, operands,
             value ? address_of(out, value) : step_leaf(&out->steps, RT_NUMBER, 0));
}

/* Appends the operand's address and sizes. */
static void push_operand(writer *out, int_vec *operands, const fused_node *effect, int index)
{
    const dg_shape *sizes = &effect->ir->operands[index]->shape;
    push_address(out, operands, fused_effect_source(effect, index));
    push_sizes(out, operands, sizes->sizes, sizes->rank);
}

static int add_control(writer *out, rt_opcode opcode, rt_control attributes,
                       const int_vec *operands)
{
    attributes.where = arena_strdup(out->kept, attributes.where);
    attributes.varying = ARENA_COPY(out->kept, int, attributes.varying, attributes.varying_count);
    VEC_PUSH(out->kept, &out->controls, attributes);
    return step_add(&out->steps, opcode, out->controls.count - 1, operands->items, operands->count);
}

static void write_row_loop(writer *out, const fused_node *node)
{
    const ir_region *region = node->ir->region;
    int_vec operands = {0};
    push_sizes(out, &operands, region->integers.items, region->integers.count);
    for (int i = 0; i < node->operand_count; i++)
        push_address(out, &operands, fused_effect_source(node, i));
    ENSURE(node->results.count == region->attributes.result_count);
    for (int i = 0; i < node->results.count; i++)
        push_address(out, &operands, node->results.items[i]);
    (void)add_control(out, RT_ROWS, region->attributes, &operands);
}

static void write_control(writer *out, const fused_node *node)
{
    const ir_region *region = node->ir->region;
    int_vec operands = {0};
    for (int i = 0; i < node->operand_count; i++) {
        const ir_node *operand = node->ir->operands[i];
        push_sizes(out, &operands,
                   (sym[]){sym_const(operand->dtype), sym_const(operand->shape.rank)}, 2);
        push_operand(out, &operands, node, i);
    }
    push_sizes(out, &operands, region->integers.items, region->integers.count);
    out->addresses[node->id] = add_control(out, RT_CONTROL, region->attributes, &operands);
}

static void write_call(writer *out, const fused_node *node)
{
    const ir_call *call = node->ir->call;
    int_vec operands = {0};
    for (int i = 0; i < node->operand_count; i++)
        push_operand(out, &operands, node, i);
    push_sizes(out, &operands, call->integers.items, call->integers.count);
    out->addresses[node->id] =
        step_add(&out->steps, RT_CALL, out->op_calls.count, operands.items, operands.count);
    rt_op_call kept = call->attributes;
    kept.where = arena_strdup(out->kept, kept.where);
    kept.arguments = rt_arguments_copy(out->kept, kept.arguments, kept.argument_count);
    VEC_PUSH(out->kept, &out->op_calls, kept);
}

static void write_result(writer *out, const fused_node *node)
{
    int_vec operands = {0};
    VEC_PUSH(out->temporary, &operands, address_of(out, node->operands[0]));
    VEC_PUSH(out->temporary, &operands, step_leaf(&out->steps, RT_NUMBER, node->dtype));
    push_sizes(out, &operands, node->ir->shape.sizes, node->shape.rank);
    out->addresses[node->id] =
        step_add(&out->steps, RT_RESULT, node->ir->result, operands.items, operands.count);
}

static void write_append(writer *out, const fused_node *node)
{
    const ir_append *append = node->ir->append;
    int axis = append->attributes.axis;
    int_vec operands = {0};
    VEC_PUSH(out->temporary, &operands, address_of(out, node->operands[0]));
    sym bounds[] = {node->ir->operands[0]->shape.sizes[axis], append->first, append->end,
                    sym_const(node->dtype)};
    push_sizes(out, &operands, bounds, COUNT_OF(bounds));
    push_sizes(out, &operands, append->sizes.sizes, append->sizes.rank);
    out->addresses[node->id] =
        step_add(&out->steps, RT_APPEND, out->appends.count, operands.items, operands.count);
    step_define(&out->steps, sym_as_symbol(node->ir->shape.sizes[axis]),
                step_add(&out->steps, RT_CAPACITY, 0, NULL, 0));
    VEC_PUSH(out->kept, &out->appends, append->attributes);
}

/* Releases dead results. Called just before an effect makes more, since the host waits for the GPU
 * there anyway. */
static void release_dead_results(writer *out, int job)
{
    int kept = 0;
    for (int i = 0; i < out->unreleased.count; i++) {
        int id = out->unreleased.items[i];
        if (out->memory->last_use[id] < job)
            step_add(&out->steps, RT_RELEASE, 0, &out->addresses[id], 1);
        else
            out->unreleased.items[kept++] = id;
    }
    out->unreleased.count = kept;
}

static void write_effect(writer *out, const fused_node *node, int job)
{
    static void (*const writers[IR_OP_COUNT])(writer *, const fused_node *) = {
        [IR_CHECK_INDEX] = write_index_check,
        [IR_BIND] = write_bind,
        [IR_CALL] = write_call,
        [IR_REGION] = write_control,
        [IR_RESULT] = write_result,
        [IR_APPEND] = write_append,
    };
    if (ir_is_row_loop(node->ir)) {
        write_row_loop(out, node);
        return;
    }
    if (ir_has_results(node->op)) {
        release_dead_results(out, job);
        VEC_PUSH(out->temporary, &out->unreleased, node->id);
    }
    writers[node->ir->op](out, node);
}

static rt_launch describe_launch(const writer *out, const host_job *job)
{
    string_vec locations = fused_kernel_locations(out->temporary, job->source);
    const char **nodes = ARENA_ARRAY(out->kept, const char *, locations.count);
    for (int i = 0; i < locations.count; i++)
        nodes[i] = arena_strdup(out->kept, locations.items[i]);
    return (rt_launch){arena_strdup(out->kept, job->name), locations.count, nodes};
}

static void write_launch(writer *out, const host_job *job)
{
    const lowered_kernel *kernel = job->kernel;
    int count = 0;
    int *operands = ARENA_ARRAY(out->temporary, int, 3 + kernel->arguments.count);
    operands[count++] = use_resource(out, *job->code);
    operands[count++] = step_size(&out->steps, kernel->tasks);
    operands[count++] = step_size(&out->steps, kernel->scratch_bytes);
    for (int i = 0; i < kernel->arguments.count; i++) {
        const kernel_argument *argument = &kernel->arguments.items[i];
        if (argument->kind == ARGUMENT_SIZE)
            operands[count++] = step_size(&out->steps, argument->size);
        else if (argument->kind == ARGUMENT_BUFFER)
            operands[count++] = address_of(out, argument->referent);
        else if (argument->kind == ARGUMENT_PARTIALS)
            operands[count++] = address_of_partials(out, job->source->position);
        else
            operands[count++] = use_resource(out, *job->resources[i]);
    }
    step_add(&out->steps, RT_LAUNCH, out->launches.count, operands, count);
    VEC_PUSH(out->kept, &out->launches, describe_launch(out, job));
    if (job->next)
        write_launch(out, job->next);
}

/* Even a value that is never stored takes time, and its indices must not overflow. */
static void check_size(writer *out, const fused_node *node)
{
    sym elements = shape_numel(&node->shape);
    int64_t max = LIMIT_BYTES / (int64_t)dg_dtype_size(node->dtype);
    if (sym_range_of(elements).max <= max)
        return;
    int count = step_size(&out->steps, elements);
    int64_t key[] = {count, max};
    void **is_checked = map_at(out->temporary, &out->checked_sizes, key, sizeof key);
    if (*is_checked)
        return;
    *is_checked = out;
    int operands[] = {step_leaf(&out->steps, RT_NUMBER, max), count};
    int holds = step_add(&out->steps, RT_GE, 0, operands, 2);
    const char *sizes =
        sym_weight(elements) > MAX_QUOTED_WEIGHT
            ? ""
            : arena_format(out->temporary, " with the sizes %s", shape_text(&node->shape));
    const char *message =
        arena_format(out->temporary, "a tensor of %s%s is above the limit of %d GiB",
                     dg_dtype_name(node->dtype), sizes, LIMIT_GIB);
    step_add(&out->steps, RT_CHECK,
             add_check(out, DG_ERROR_LIMIT, node->ir->where, message, elements), &holds, 1);
}

/* Checks the nodes with those ids, and returns the first id that is still unchecked. */
static int check_sizes_through(writer *out, int first, int last)
{
    for (int id = first; id <= last; id++) {
        const fused_node *node = out->fused->nodes.items[id];
        if (node->is_live && node->op != IR_APPEND && node->storage != STORAGE_APPENDED)
            check_size(out, node);
    }
    return last < first ? first : last + 1;
}

static void write_steps(writer *out, const host_job *jobs)
{
    const fused_graph *fused = out->fused;
    const sym_symbol_vec *parameters = &fused->graph->parameters;
    for (int i = 0; i < parameters->count; i++) {
        int step = step_leaf(&out->steps, RT_PARAMETER, i);
        if (i < parameters->count - fused->graph->hidden_parameters)
            define_symbol(out, parameters->items[i], step);
        else
            step_define(&out->steps, parameters->items[i], step);
    }
    require_all(out, ir_requirement_kind(fused->graph), &fused->graph->requirements);
    if (fused->graph->wanted.count) {
        int positions = step_size(&out->steps, fused->graph->wanted.positions);
        step_define(&out->steps, fused->graph->wanted.count,
                    step_add(&out->steps, RT_WANTED, fused->graph->wanted.output, &positions, 1));
    }
    for (int i = 0, unchecked = 0; i < fused->kernels.count; i++) {
        const fused_kernel *kernel = jobs[i].source;
        unchecked = check_sizes_through(out, unchecked,
                                        kernel->stages.items[kernel->stages.count - 1]->node->id);
        if (jobs[i].kernel)
            write_launch(out, &jobs[i]);
        else
            write_effect(out, host_effect(&jobs[i]), i);
    }
    for (int i = 0; i < fused->graph->outputs.count; i++)
        (void)address_of(out, fused->outputs[i]);
}

/* The programs of each region's bodies, in the order of the plan's controls. */
static const rt_bodies *write_bodies(const writer *out, const host_job *jobs,
                                     rt_buffer *buffer_pool, const rt_host_program *host)
{
    rt_bodies *bodies = ARENA_ARRAY(out->kept, rt_bodies, host->control_count);
    for (int i = 0, control = 0; control < host->control_count; i++) {
        for (int body = 0; body < RT_MAX_BODIES && jobs[i].bodies[body]; body++) {
            bodies[control].programs[body] = host_write_program(
                jobs[i].bodies[body], buffer_pool, host->cpu_needs, host->gpu_architecture);
            rt_program_defer(out->kept, bodies[control].programs[body]);
        }
        control += jobs[i].bodies[0] != NULL;
    }
    return bodies;
}

rt_program *host_write_program(const host_graph *work, rt_buffer *buffer_pool,
                               const char *cpu_needs, int gpu_architecture)
{
    const fused_graph *fused = work->fused;
    const memory_plan *memory = &work->memory;
    arena *temporary = fused->arena;
    writer out = {temporary, arena_new_child(temporary), fused, memory, .steps.owner = temporary};
    out.addresses = no_steps(temporary, fused->nodes.count + fused->kernels.count);
    out.segments = no_steps(temporary, memory->segment_bytes.count);
    out.code_kind = gpu_architecture ? RT_GPU_CODE : RT_HOST_CODE;
    write_steps(&out, work->jobs);

    const step_list *list = &out.steps;
    rt_host_program host = {
        .cpu_needs = arena_strdup(out.kept, cpu_needs),
        .gpu_architecture = gpu_architecture,
        .step_count = list->steps.count,
        .steps = ARENA_COPY(out.kept, rt_step, list->steps.items, list->steps.count),
        .operands = ARENA_COPY(out.kept, int, list->operands.items, list->operands.count),
        .max_operands = list->max_operands,
        .check_count = out.checks.count,
        .checks = out.checks.items,
        .symbol_count = out.symbols.count,
        .symbols = out.symbols.items,
        .launch_count = out.launches.count,
        .launches = out.launches.items,
        .output_count = fused->graph->outputs.count,
        .segment_count = memory->segment_bytes.count,
        .resource_count = out.resources.count,
        .resources = out.sources.items,
        .op_call_count = out.op_calls.count,
        .op_calls = out.op_calls.items,
        .control_count = out.controls.count,
        .controls = out.controls.items,
        .append_count = out.appends.count,
        .appends = out.appends.items,
    };
    (void)rt_buffer_defer(out.kept, rt_buffer_retain(buffer_pool));
    return rt_program_new(temporary, out.kept, ARENA_COPY(out.kept, rt_host_program, &host, 1),
                          out.resources.items, write_bodies(&out, work->jobs, buffer_pool, &host),
                          buffer_pool);
}
