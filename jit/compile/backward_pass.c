#include "jit/compile/backward_pass.h"

#include <inttypes.h>

#include <dimguard/custom.h>
#include <dimguard/ops.h>

#include "base/error.h"
#include "frontend/autograd/backward.h"
#include "frontend/tensor/scope.h"
#include "frontend/tensor/storage.h"
#include "frontend/trace/captured_tensors.h"
#include "ir/calls.h"
#include "runtime/device.h"

/* Inputs from this index on share the last bit of the mask of changed inputs. */
#define LAST_BIT 62

/* The backward function's arguments are copies of the call's flattened inputs, copies of each
 * captured storage that the call wrote, the seeds (the gradients of the results), and a bit mask of
 * the inputs that have changed since the call. It returns a gradient for each of `sources`. A bool
 * number stands for an absent seed or gradient. */
typedef struct backward_pass {
    arena *owner;
    dg_model *forward;
    dg_function *function;
    modes mode;
    const dg_op *nondeterministic_op; /* A nondeterministic op in the model, or NULL. */
    int spec_count;
    input_spec *specs;
    int external_count;
    external_tensor *external;
    tensor_vec captured_and_written;
    tensor_vec captured_and_read;
    int_vec seeded;  /* The results of the autograd node that take a seed. */
    int_vec sources; /* The external tensors that get a gradient. */
} backward_pass;

/* What one forward call saved for its backward pass. */
typedef struct recorded_call {
    const backward_pass *pass;
    saved_tensor *copies;         /* The backward function's arguments before the seeds. */
    saved_tensor *inputs;         /* By flattened input. Only their version counters are used. */
    saved_tensor *saved_captured; /* The captured tensors that the call only read. */
} recorded_call;

static int output_count(const backward_pass *self)
{
    return self->forward->info.output_count;
}

static int saved_count(const backward_pass *self)
{
    return self->spec_count + self->captured_and_written.count;
}

static int64_t bit_of(int spec)
{
    return (int64_t)1 << (spec < LAST_BIT ? spec : LAST_BIT);
}

static dg_tensor *expect_valid(dg_tensor *tensor)
{
    tensor_expect_valid(tensor);
    return tensor;
}

/* The copy keeps the tensor's strides, which decide whether a reshape is a view. */
static dg_tensor *strided_copy_of(dg_tensor *tensor)
{
    tensor_layout layout = tensor->layout;
    layout.offset = sym_const(0);
    dg_tensor *copy = tensor->value ? tensor_new_fake(fake_value(tensor), &layout)
                                    : tensor_new_real(tensor->dtype, &tensor->shape, &layout);
    if (!tensor->value)
        rt_device_copy(&copy->plain, &tensor->plain);
    copy->storage->length = tensor_extent(&tensor->shape, &layout);
    copy->is_number = tensor->is_number;
    return copy;
}

/* The external tensors as the forward call saw them. The rerun's writes to them are discarded. */
static dg_tensor **restore_external(const backward_pass *self, dg_tensor *const *arguments)
{
    dg_tensor **external = ARENA_ARRAY(scratch(), dg_tensor *, self->external_count);
    for (int i = 0; i < self->captured_and_written.count; i++) {
        dg_tensor *real = self->captured_and_written.items[i];
        dg_tensor *earlier = dg_reshape(arguments[self->spec_count + i], sizes_of(real));
        capture_storage_as(trace_active(), real, strided_copy_of(expect_valid(earlier)));
    }
    for (int i = 0; i < self->external_count; i++) {
        external[i] = i < self->spec_count ? strided_copy_of(arguments[i])
                                           : trace_admit(self->external[i].captured);
        history_set_state(external[i], self->external[i].state);
    }
    return external;
}

static void backpropagate_seeds(const backward_pass *self, dg_tensor *const *results,
                                dg_tensor *const *external, dg_tensor *const *seeds,
                                dg_tensors sources, dg_tensor **gradients)
{
    tensor_vec roots = {0};
    tensor_vec root_gradients = {0};
    for (int i = 0; i < self->seeded.count; i++) {
        int result = self->seeded.items[i];
        if (seeds[i]->dtype == DG_BOOL)
            continue;
        dg_tensor *root = trace_admit(
            result < output_count(self) ? results[result] : external[result - output_count(self)]);
        require_sizes(seeds[i], sizes_of(root), "a gradient");
        VEC_PUSH(scratch(), &roots, root);
        VEC_PUSH(scratch(), &root_gradients, seeds[i]);
    }
    backward_to_inputs((dg_tensors){roots.count, roots.items}, root_gradients.items, sources,
                       gradients);
    for (int i = 0; i < sources.count; i++)
        gradients[i] = gradients[i] ? gradients[i] : dg_bool(false);
}

static void differentiate_model(const backward_pass *self, dg_tensor *const *arguments,
                                dg_tensor **gradients)
{
    modes_set_scoped((modes){0});
    dg_tensor **external = restore_external(self, arguments);
    dg_tensor **sources = ARENA_ARRAY(scratch(), dg_tensor *, self->sources.count);
    for (int i = 0; i < self->sources.count; i++) {
        /* A write gives the tensor a new history, but the gradient is wanted for the original
         * one. */
        const dg_tensor *source = external[self->sources.items[i]];
        sources[i] = tensor_new_alias(source);
        history_set(sources[i], source->history.edge.node, 0);
    }
    dg_tensor **results = ARENA_ARRAY(scratch(), dg_tensor *, output_count(self));
    modes_set_scoped(self->mode);
    model_invoke(self->forward,
                 arguments_assemble(self->forward, self->specs, self->spec_count, external),
                 results);
    ir_make_calls_optional(trace_graph());
    modes_set_scoped((modes){0});
    dg_tensor *const *seeds = arguments + saved_count(self);
    int64_t changed = dg_int_value(dg_item(seeds[self->seeded.count]));
    for (int i = 0; i < self->spec_count; i++) {
        /* Bump the input's version, so that the pass fails exactly if it needs that input, as in
         * eager mode. */
        if (changed & bit_of(i))
            tensor_write(external[i], external[i]);
    }
    backpropagate_seeds(self, results, external, seeds, (dg_tensors){self->sources.count, sources},
                        gradients);
}

static void backward_body(dg_tensor *const *inputs, dg_tensor **outputs, void *self)
{
    CATCH(frame) {
        scope_note_error();
        return;
    }
    differentiate_model(self, inputs, outputs);
}

/* Describes an input of the backward model, keeping the variant's knowledge of which dims are equal
 * or constant. */
static void describe_spec(dg_model *model, const signature *inputs, int index)
{
    const input_spec *spec = &inputs->specs[index];
    text sizes = {.owner = scratch()};
    for (int axis = 0; axis < spec->rank; axis++) {
        int id = spec->size_dims[axis];
        text_separate(&sizes, ",");
        if (id == NO_DIM || inputs->space->dims.items[id].mode == DIM_STATIC)
            text_format(&sizes, "%" PRId64,
                        id == NO_DIM ? spec->fixed_sizes[axis]
                                     : inputs->space->dims.items[id].example);
        else
            text_format(&sizes, "d%d", id);
    }
    if (dg_model_describe_input(model, index, NULL, spec->dtype, text_string(&sizes)) != DG_OK)
        raise_again();
}

static void make_function(backward_pass *pass, const dg_function *forward, const signature *inputs)
{
    dg_model *model = NULL;
    if (dg_model_new(backward_body, saved_count(pass) + pass->seeded.count + 1, pass->sources.count,
                     pass, &model) != DG_OK)
        raise_again();
    model_defer(scratch(), model);
    for (int i = 0; i < pass->spec_count; i++)
        describe_spec(model, inputs, i);
    const dg_options *inherited = &forward->options;
    dg_options options = {.size = sizeof options,
                          .policy = DG_POLICY_DYNAMIC,
                          .validate = inherited->validate,
                          .threads = inherited->threads,
                          .target = inherited->target,
                          .device = inherited->device,
                          .allow_tf32 = inherited->allow_tf32,
                          .cache = inherited->cache,
                          .cache_dir = inherited->cache_dir,
                          .cache_bytes = inherited->cache_bytes};
    pass->function = function_new(model, &options);
    arena_move_child(pass->function->arena, scratch(), pass->owner);
}

static void list_tensors(backward_pass *pass, const call_effects *effects, const trace *finished)
{
    arena *owner = pass->owner;
    for (int i = 0; i < pass->spec_count; i++)
        pass->specs[i].key.part_name = arena_strdup(owner, pass->specs[i].key.part_name);
    for (int i = 0; i < finished->captured_storages.count; i++) {
        bool is_written = effects->write_count && effects->writes[pass->spec_count + i].count;
        dg_tensor *storage = finished->captured_storages.items[i].real;
        tensor_defer(owner, tensor_retain(storage));
        VEC_PUSH(owner, is_written ? &pass->captured_and_written : &pass->captured_and_read,
                 storage);
    }
    for (int i = 0; i < effects->output_count; i++) {
        if (effects->outputs[i].has_node)
            VEC_PUSH(owner, &pass->seeded, i);
    }
    for (int i = 0; i < pass->external_count; i++) {
        tensor_defer(owner, tensor_retain(pass->external[i].captured));
        if (pass->external[i].gets_history)
            VEC_PUSH(owner, &pass->seeded, effects->output_count + i);
        if (pass->external[i].state & HISTORY_HAS_NODE)
            VEC_PUSH(owner, &pass->sources, i);
    }
}

static const dg_op *first_nondeterministic(const ir_graph *graph)
{
    for (int i = 0; i < graph->custom_ops.count; i++) {
        if (dg_op_get_info(graph->custom_ops.items[i].op)->tags & DG_TAG_NONDETERMINISTIC)
            return graph->custom_ops.items[i].op;
    }
    return NULL;
}

rt_buffer *backward_pass_new(const dg_function *forward, const variant *subject,
                             const trace *finished)
{
    const signature *inputs = subject->proven.signature;
    const call_effects *effects = subject->effects;
    arena *owner = arena_new_child(scratch());
    backward_pass *pass = ARENA_NEW(owner, backward_pass);
    *pass = (backward_pass){
        .owner = owner,
        .forward = forward->model,
        .mode = effects->mode,
        .nondeterministic_op = first_nondeterministic(finished->graph),
        .spec_count = inputs->spec_count,
        .specs = ARENA_COPY(owner, input_spec, inputs->specs, inputs->spec_count),
        .external_count = effects->external_count,
        .external = ARENA_COPY(owner, external_tensor, effects->external, effects->external_count)};
    model_defer(owner, model_retain(forward->model));
    list_tensors(pass, effects, finished);
    if (pass->sources.count > 0)
        make_function(pass, forward, inputs);
    rt_buffer *keep_alive = rt_buffer_wrap(pass, 0, arena_free, owner);
    arena_undefer(scratch(), owner);
    return rt_buffer_defer(inputs->space->arena, keep_alive);
}

static dg_tensor **backward_arguments(const recorded_call *call, const grad_step *step)
{
    const backward_pass *self = call->pass;
    dg_tensor **arguments =
        ARENA_ARRAY(scratch(), dg_tensor *, saved_count(self) + self->seeded.count + 1);
    dg_tensor **next = arguments;
    for (int i = 0; i < saved_count(self); i++)
        *next++ = call->copies[i].tensor;
    for (int i = 0; i < self->seeded.count; i++) {
        dg_tensor *seed = step->results[self->seeded.items[i]];
        *next++ = seed ? dg_contiguous(seed) : dg_bool(false);
    }
    int64_t changed = 0;
    for (int i = 0; i < self->spec_count; i++) {
        if (call->inputs[i].tensor->storage->version != call->inputs[i].version)
            changed |= bit_of(i);
    }
    *next = dg_integer(changed);
    return arguments;
}

backward_call backward_pass_begin(const grad_node *node, const grad_step *step)
{
    const recorded_call *call = node->context;
    const backward_pass *self = call->pass;
    if (self->nondeterministic_op)
        raise_error(DG_ERROR_NO_GRADIENT,
                    "the backward pass would run the nondeterministic op %s again; compute the "
                    "gradients inside the compiled function, with dg_gradients",
                    dg_op_get_info(self->nondeterministic_op)->name);
    for (int i = 0; i < self->captured_and_read.count; i++)
        (void)grad_node_unpack(node, call->saved_captured[i]);
    dg_tensor **gradients = ARENA_ARRAY(scratch(), dg_tensor *, self->sources.count);
    return (backward_call){self->function, backward_arguments(call, step), gradients};
}

void backward_pass_end(const grad_node *node, const grad_step *step, dg_tensor *const *gradients)
{
    const backward_pass *self = ((const recorded_call *)node->context)->pass;
    for (int i = 0; i < self->sources.count; i++)
        step->edges[self->sources.items[i]] = gradients[i]->dtype == DG_BOOL ? NULL : gradients[i];
}

static void save_tensors(grad_node *node, recorded_call *call, dg_tensor *const *external)
{
    CATCH(frame)
        raise_again();
    const backward_pass *self = call->pass;
    /* Use a temporary scope, so that only the node keeps the copies alive. */
    arena_defer(scratch(), scope_end_through, scope_begin_callback());
    call->copies = ARENA_ARRAY(&node->arena, saved_tensor, saved_count(self));
    call->inputs = ARENA_ARRAY(&node->arena, saved_tensor, self->spec_count);
    call->saved_captured = ARENA_ARRAY(&node->arena, saved_tensor, self->captured_and_read.count);
    for (int i = 0; i < saved_count(self); i++) {
        dg_tensor *tensor = i < self->spec_count
                                ? external[i]
                                : self->captured_and_written.items[i - self->spec_count];
        call->copies[i] = grad_node_save(node, strided_copy_of(tensor));
    }
    for (int i = 0; i < self->spec_count; i++)
        call->inputs[i] = grad_node_save(node, external[i]);
    for (int i = 0; i < self->captured_and_read.count; i++)
        call->saved_captured[i] = grad_node_save(node, self->captured_and_read.items[i]);
}

grad_node *backward_pass_record(rt_buffer *keep_alive, dg_tensor *const *external)
{
    const backward_pass *self = keep_alive->data;
    dg_tensor **edges = ARENA_ARRAY(scratch(), dg_tensor *, self->external_count);
    for (int i = 0; i < self->sources.count; i++)
        edges[self->sources.items[i]] = external[self->sources.items[i]];
    grad_node *node =
        grad_node_new("a compiled function", (dg_tensors){self->external_count, edges},
                      output_count(self) + self->spec_count);
    rt_buffer_defer(&node->arena, rt_buffer_retain(keep_alive));
    recorded_call *call = ARENA_NEW(&node->arena, recorded_call);
    call->pass = self;
    node->context = call;
    if (self->sources.count > 0)
        save_tensors(node, call, external);
    return node;
}

void backward_pass_note_versions(grad_node *node)
{
    recorded_call *call = node->context;
    for (int i = 0; call->inputs && i < call->pass->spec_count; i++)
        call->inputs[i].version = call->inputs[i].tensor->storage->version;
}
