#include "jit/reverse.h"

#include <inttypes.h>

#include <dimguard/custom.h>
#include <dimguard/ops.h>

#include "base/error.h"
#include "frontend/autograd/backward.h"
#include "frontend/capture.h"
#include "frontend/tensor/scope.h"
#include "frontend/tensor/storage.h"
#include "ir/calls.h"
#include "runtime/device.h"

/* The backward function takes the call's tensors by form, then the earlier elements of each
 * captured storage that the call wrote, then the seeds. It gives a gradient for each of `sources`.
 */
typedef struct reverse {
    arena *owner;
    dg_model *forward;
    dg_function *function;
    modes mode;
    const dg_op *unrepeatable; /* An op that would not give the same again, or NULL. */
    int form_count;
    input_form *forms;
    int outside_count;
    outside_tensor *outside;
    bool *is_written; /* By form. */
    tensor_vec written_captures;
    tensor_vec read_captures;
    int_vec seeded;  /* Results of the node. */
    int_vec sources; /* Outside tensors. */
} reverse;

/* One call. */
typedef struct recorded_call {
    const reverse *of;
    saved_tensor *arguments; /* Those of the backward function before the seeds. */
    saved_tensor *captures;
    rt_tensor *results; /* Only their dtypes and sizes. */
} recorded_call;

static int output_count(const reverse *self)
{
    return self->forward->info.output_count;
}

static int saved_count(const reverse *self)
{
    return self->form_count + self->written_captures.count;
}

static dg_tensor *valid(dg_tensor *tensor)
{
    tensor_expect_valid(tensor);
    return tensor;
}

/* With the same strides, which decide whether a reshape of it is a view. */
static dg_tensor *twin_of(dg_tensor *tensor)
{
    tensor_layout layout = tensor->layout;
    layout.offset = sym_const(0);
    if (!tensor->value) {
        dg_tensor *twin = tensor_new_real(tensor->dtype, &tensor->shape, &layout);
        rt_device_copy(&twin->plain, &tensor->plain);
        return twin;
    }
    dg_tensor *twin = tensor_new_fake(fake_value(tensor), &layout);
    twin->storage->length = tensor_extent(&tensor->shape, &layout);
    return twin;
}

/* The tensors as the forward call met them. What the model writes now is thrown away. */
static dg_tensor **restore_outside(const reverse *self, dg_tensor *const *arguments)
{
    dg_tensor **outside = ARENA_ARRAY(scratch(), dg_tensor *, self->outside_count);
    for (int i = 0; i < self->written_captures.count; i++) {
        dg_tensor *real = self->written_captures.items[i];
        dg_tensor *earlier = dg_reshape(arguments[self->form_count + i], tensor_sizes(real));
        capture_storage_as(trace_active(), real, twin_of(valid(earlier)));
    }
    for (int i = 0; i < self->outside_count; i++) {
        if (i >= self->form_count)
            outside[i] = trace_admit(self->outside[i].captured);
        else
            outside[i] =
                self->is_written[i] ? twin_of(arguments[i]) : tensor_new_alias(arguments[i]);
        history_imitate(outside[i], self->outside[i].state);
    }
    return outside;
}

static void differentiate_model(const reverse *self, dg_tensor *const *arguments,
                                dg_tensor **gradients)
{
    modes_hold((modes){0});
    dg_tensor **outside = restore_outside(self, arguments);
    dg_tensor **sources = ARENA_ARRAY(scratch(), dg_tensor *, self->sources.count);
    for (int i = 0; i < self->sources.count; i++) {
        /* A write gives the tensor another history, and the gradient is that of the first. */
        const dg_tensor *source = outside[self->sources.items[i]];
        sources[i] = tensor_new_alias(source);
        history_set(sources[i], source->history.edge.node, 0);
    }
    dg_tensor **results = ARENA_ARRAY(scratch(), dg_tensor *, output_count(self));
    modes_hold(self->mode);
    model_invoke(self->forward,
                 arguments_assemble(self->forward, self->forms, self->form_count, outside),
                 results);
    ir_make_calls_optional(trace_graph());
    modes_hold((modes){0});
    dg_tensor **roots = ARENA_ARRAY(scratch(), dg_tensor *, self->seeded.count);
    dg_tensor *const *seeds = arguments + saved_count(self);
    for (int i = 0; i < self->seeded.count; i++) {
        int result = self->seeded.items[i];
        roots[i] = trace_admit(result < output_count(self) ? results[result]
                                                           : outside[result - output_count(self)]);
        tensor_require_sizes(seeds[i], roots[i], "a gradient");
    }
    backward_to_inputs((dg_tensors){self->seeded.count, roots}, seeds,
                       (dg_tensors){self->sources.count, sources}, gradients);
    for (int i = 0; i < self->sources.count; i++)
        gradients[i] =
            gradients[i] ? gradients[i] : dg_zeros(tensor_sizes(sources[i]), sources[i]->dtype);
}

static void backward_body(dg_tensor *const *inputs, dg_tensor **outputs, void *self)
{
    CATCH(frame) {
        scope_note_error();
        return;
    }
    differentiate_model(self, inputs, outputs);
}

/* Dims that the variant knew to be equal or fixed are so here too. */
static void describe_form(dg_model *model, const plan *inputs, int index)
{
    const input_form *form = &inputs->forms[index];
    text sizes = {.owner = scratch()};
    for (int axis = 0; axis < form->rank; axis++) {
        int id = form->size_dims[axis];
        text_separate(&sizes, ",");
        if (id == NO_DIM || inputs->space->dims.items[id].mode == DIM_STATIC)
            text_format(&sizes, "%" PRId64,
                        id == NO_DIM ? form->fixed_sizes[axis]
                                     : inputs->space->dims.items[id].example);
        else
            text_format(&sizes, "d%d", id);
    }
    if (dg_model_describe_input(model, index, NULL, form->dtype, text_string(&sizes)) != DG_OK)
        raise_again();
}

static void free_model(void *model)
{
    dg_model_free(model);
}

static void free_function(void *function)
{
    dg_function_free(function);
}

static void make_function(reverse *made, const dg_function *forward, const plan *inputs)
{
    dg_model *model = NULL;
    if (dg_model_new(backward_body, saved_count(made) + made->seeded.count, made->sources.count,
                     made, &model) != DG_OK)
        raise_again();
    arena_defer(scratch(), free_model, model);
    for (int i = 0; i < made->form_count; i++)
        describe_form(model, inputs, i);
    const dg_options *given = &forward->options;
    dg_options options = {.size = sizeof options,
                          .policy = DG_POLICY_DYNAMIC,
                          .validate = given->validate,
                          .max_variants = given->max_variants,
                          .threads = given->threads,
                          .target = given->target,
                          .device = given->device,
                          .allow_tf32 = given->allow_tf32,
                          .cache = given->cache,
                          .cache_dir = given->cache_dir,
                          .cache_bytes = given->cache_bytes};
    if (dg_compile(model, &options, &made->function) != DG_OK)
        raise_again();
    arena_defer(made->owner, free_function, made->function);
}

static void list_tensors(reverse *made, const call_effects *effects, const trace *ended)
{
    arena *owner = made->owner;
    for (int i = 0; i < made->form_count + ended->captures.count; i++) {
        bool is_written = effects->write_count > 0 && effects->writes[i].count > 0;
        if (i < made->form_count) {
            made->is_written[i] = is_written;
            made->forms[i].key.part_name = arena_strdup(owner, made->forms[i].key.part_name);
            continue;
        }
        dg_tensor *capture = ended->captures.items[i - made->form_count].real;
        tensor_defer(owner, dg_keep(capture));
        VEC_PUSH(owner, is_written ? &made->written_captures : &made->read_captures, capture);
    }
    for (int i = 0; i < effects->output_count; i++) {
        if (effects->outputs[i].has_node)
            VEC_PUSH(owner, &made->seeded, i);
    }
    for (int i = 0; i < made->outside_count; i++) {
        tensor_defer(owner, dg_keep(made->outside[i].captured));
        if (made->outside[i].is_given_history)
            VEC_PUSH(owner, &made->seeded, effects->output_count + i);
        if (made->outside[i].state & HISTORY_HAS_NODE)
            VEC_PUSH(owner, &made->sources, i);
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

rt_buffer *reverse_new(const dg_function *forward, const variant *subject, const trace *ended)
{
    const plan *inputs = subject->plan;
    const call_effects *effects = subject->effects;
    arena *owner = arena_new_child(scratch());
    reverse *made = ARENA_NEW(owner, reverse);
    *made = (reverse){
        .owner = owner,
        .forward = forward->model,
        .mode = effects->mode,
        .unrepeatable = first_nondeterministic(ended->graph),
        .form_count = inputs->form_count,
        .forms = ARENA_COPY(owner, input_form, inputs->forms, inputs->form_count),
        .outside_count = effects->outside_count,
        .outside = ARENA_COPY(owner, outside_tensor, effects->outside, effects->outside_count),
        .is_written = ARENA_ARRAY(owner, bool, inputs->form_count)};
    arena_defer(owner, free_model, model_retain(forward->model));
    list_tensors(made, effects, ended);
    if (made->sources.count > 0)
        make_function(made, forward, inputs);
    rt_buffer *keeper = rt_buffer_wrap(made, 0, arena_free, owner);
    arena_cancel(scratch(), owner);
    return rt_buffer_defer(inputs->space->arena, keeper);
}

static dg_tensor *seed_for(const recorded_call *call, int result, dg_tensor *given)
{
    if (given)
        return valid(dg_contiguous(given));
    int outputs = output_count(call->of);
    const rt_tensor *like = result < outputs ? &call->results[result]
                                             : &call->arguments[result - outputs].tensor->plain;
    return valid(dg_tensor_new((dg_dtype)like->dtype, (int)like->rank, like->sizes, NULL));
}

static void differentiate_call(const grad_node *node, const grad_step *step)
{
    const recorded_call *call = node->context;
    const reverse *self = call->of;
    if (self->unrepeatable)
        raise_error(DG_ERROR_NO_GRADIENT,
                    "the backward pass would run the nondeterministic op %s again; compute the "
                    "gradients inside the compiled function, with dg_gradients",
                    dg_op_get_info(self->unrepeatable)->name);
    for (int i = 0; i < self->read_captures.count; i++)
        (void)grad_node_unpack(node, call->captures[i]);
    dg_tensor **arguments =
        ARENA_ARRAY(scratch(), dg_tensor *, saved_count(self) + self->seeded.count);
    modes_hold((modes){.no_grad = true, .in_op = true});
    for (int i = 0; i < saved_count(self); i++)
        arguments[i] = grad_node_unpack(node, call->arguments[i]);
    for (int i = 0; i < self->seeded.count; i++) {
        int result = self->seeded.items[i];
        arguments[saved_count(self) + i] = seed_for(call, result, step->results[result]);
    }
    dg_tensor **gradients = ARENA_ARRAY(scratch(), dg_tensor *, self->sources.count);
    if (dg_call(self->function, arguments, gradients) != DG_OK)
        raise_again();
    for (int i = 0; i < self->sources.count; i++)
        step->edges[self->sources.items[i]] = gradients[i];
}

static saved_tensor save(grad_node *node, dg_tensor *tensor, bool is_written)
{
    return grad_node_save(node, is_written ? twin_of(tensor) : tensor);
}

static void save_tensors(grad_node *node, recorded_call *call, dg_tensor *const *outside)
{
    CATCH(frame)
        raise_again();
    const reverse *self = call->of;
    /* The copies are the node's alone. */
    arena_defer(scratch(), scope_end_through, scope_begin_model());
    call->arguments = ARENA_ARRAY(&node->arena, saved_tensor, saved_count(self));
    call->captures = ARENA_ARRAY(&node->arena, saved_tensor, self->read_captures.count);
    for (int i = 0; i < self->form_count; i++)
        call->arguments[i] = save(node, outside[i], self->is_written[i]);
    for (int i = 0; i < self->written_captures.count; i++)
        call->arguments[self->form_count + i] = save(node, self->written_captures.items[i], true);
    for (int i = 0; i < self->read_captures.count; i++)
        call->captures[i] = save(node, self->read_captures.items[i], false);
}

grad_node *reverse_record(rt_buffer *keeper, dg_tensor *const *outside)
{
    const reverse *self = keeper->data;
    dg_tensor **edges = ARENA_ARRAY(scratch(), dg_tensor *, self->outside_count);
    for (int i = 0; i < self->sources.count; i++)
        edges[self->sources.items[i]] = outside[self->sources.items[i]];
    grad_node *node = grad_node_new("a compiled function", (dg_tensors){self->outside_count, edges},
                                    output_count(self) + self->form_count);
    rt_buffer_defer(&node->arena, rt_buffer_retain(keeper));
    recorded_call *call = ARENA_NEW(&node->arena, recorded_call);
    *call =
        (recorded_call){self, .results = ARENA_ARRAY(&node->arena, rt_tensor, output_count(self))};
    node->context = call;
    node->differentiate = differentiate_call;
    if (self->sources.count > 0)
        save_tensors(node, call, outside);
    return node;
}

void reverse_note_results(grad_node *node, const rt_tensor *outputs)
{
    recorded_call *call = node->context;
    for (int i = 0; i < output_count(call->of); i++)
        call->results[i] = outputs[i];
}
