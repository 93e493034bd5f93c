#include "frontend/model/model.h"

#include "base/error.h"
#include "base/text.h"
#include "frontend/tensor/modes.h"
#include "frontend/tensor/scope.h"
#include "frontend/trace/fake_mode.h"

dg_model *model_new(arena *owner)
{
    dg_model *model = ARENA_NEW(owner, dg_model);
    model->references = 1;
    model->arena = owner;
    return model;
}

dg_model *model_retain(dg_model *model)
{
    atomic_fetch_add(&model->references, 1);
    return model;
}

void dg_model_free(dg_model *model)
{
    if (model && atomic_fetch_sub(&model->references, 1) == 1)
        arena_free(model->arena);
}

static void free_deferred(void *model)
{
    dg_model_free(model);
}

void model_defer(arena *owner, dg_model *model)
{
    arena_defer(owner, free_deferred, model);
}

const dg_model_info *dg_model_get_info(const dg_model *model)
{
    return model ? &model->info : NULL;
}

static const dg_tensor_info *const *default_tensor_infos(arena *owner, const char *prefix,
                                                         int count)
{
    const dg_tensor_info **list = ARENA_ARRAY(owner, const dg_tensor_info *, count);
    for (int i = 0; i < count; i++) {
        dg_tensor_info info = {.name = arena_format(owner, "%s%d", prefix, i), .rank = -1};
        list[i] = ARENA_COPY(owner, dg_tensor_info, &info, 1);
    }
    return list;
}

/* The model's arena stays a child of the scratch arena until finish_model. */
static dg_model *new_c_model(bool has_body, int input_count, int output_count, dg_model **out)
{
    if (!has_body || !out || input_count < 0 || output_count < 0)
        raise_error(DG_ERROR_ARGUMENT,
                    "a model needs a body, counts of 0 or more, and a place for the result");
    dg_model *model = model_new(arena_new_child(scratch()));
    model->info.input_count = input_count;
    model->info.inputs = default_tensor_infos(model->arena, "x", input_count);
    model->info.output_count = output_count;
    model->info.outputs = default_tensor_infos(model->arena, "y", output_count);
    return model;
}

static dg_status finish_model(dg_model *model, dg_model_fn body, void *user, dg_model **out)
{
    model->body = body;
    model->user = user;
    arena_undefer(scratch(), model->arena);
    *out = model;
    return DG_OK;
}

dg_status dg_model_new(dg_model_fn body, int input_count, int output_count, void *user,
                       dg_model **out)
{
    CATCH(frame)
        return error_status();
    return finish_model(new_c_model(body != NULL, input_count, output_count, out), body, user, out);
}

typedef struct unary_body {
    dg_tensor *(*apply)(dg_tensor *);
} unary_body;

static void run_unary(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    outputs[0] = ((const unary_body *)user)->apply(inputs[0]);
}

dg_status dg_model_new_unary(dg_tensor *(*body)(dg_tensor *), dg_model **out)
{
    CATCH(frame)
        return error_status();
    dg_model *model = new_c_model(body != NULL, 1, 1, out);
    return finish_model(model, run_unary,
                        ARENA_COPY(model->arena, unary_body, &(unary_body){body}, 1), out);
}

void model_expect_supported(const dg_model *model)
{
    text list = {.owner = scratch()};
    for (int i = 0; i < model->info.unsupported_count; i++) {
        text_separate(&list, ", ");
        text_add(&list, model->info.unsupported[i]);
    }
    if (model->info.unsupported_count > 0)
        raise_error(DG_ERROR_UNSUPPORTED, "the model uses what is not supported: %s",
                    text_string(&list));
}

void model_expect_body(const dg_model *model)
{
    if (!model->body)
        raise_error(
            DG_ERROR_UNSUPPORTED,
            "this needs the model itself, and an artifact holds only its compiled variants");
}

/* Runs the body in its own scope. The caller's scratch arena keeps a reference to each output. */
static void run_body(const dg_model *model, dg_tensor *const *inputs, dg_tensor **outputs)
{
    arena *caller_arena = scratch();
    CATCH(frame)
        raise_again();
    scope *body_scope = scope_begin_callback();
    arena_defer(scratch(), scope_end_through, body_scope);
    modes wanted = modes_now();
    /* An ONNX graph counts as a single op, since its caller cannot move or convert its
     * constants. */
    wanted.in_op = wanted.in_op || model->from_file;
    modes_set_scoped(wanted);
    model->body(inputs, outputs, model->user);
    if (scope_first_error(body_scope))
        raise_described(scope_first_error(body_scope));
    for (int i = 0; i < model->info.output_count; i++) {
        if (!outputs[i])
            raise_error(DG_ERROR_ARGUMENT, "the model did not set its output %d", i);
        tensor_expect_single(outputs[i]);
        tensor_defer(caller_arena, tensor_retain(outputs[i]));
    }
}

void model_invoke(const dg_model *model, dg_tensor *const *inputs, dg_tensor **outputs)
{
    model_expect_supported(model);
    model_expect_body(model);
    dg_tensor **results = ARENA_ARRAY(scratch(), dg_tensor *, model->info.output_count);
    run_body(model, inputs, results);
    for (int i = 0; i < model->info.output_count; i++)
        outputs[i] = scope_adopt(tensor_retain(results[i]));
}

void model_run(const dg_model *model, dg_tensor *const *inputs, dg_tensor **outputs)
{
    model_expect_supported(model);
    for (int i = 0; i < model->info.input_count; i++) {
        if (inputs[i])
            fake_mode_join(inputs[i]);
    }
    fake_mode_lock();
    for (int i = 0; i < model->info.input_count; i++)
        model_expect_input(model->info.inputs[i], inputs[i]);
    model_invoke(model, inputs, outputs);
}

void model_expect_arrays(const dg_model *model, dg_tensor *const *inputs, dg_tensor **outputs)
{
    if (!model || (model->info.input_count && !inputs) || (model->info.output_count && !outputs))
        raise_error(DG_ERROR_ARGUMENT, "a call needs a model, its inputs and room for its outputs");
}

dg_status model_poison_outputs(const dg_model *model, dg_tensor **outputs)
{
    dg_tensor *poison = tensor_poison();
    for (int i = 0; model && outputs && i < model->info.output_count; i++)
        outputs[i] = poison;
    return error_status();
}

dg_status dg_model_run_eager(dg_model *model, dg_tensor *const *inputs, dg_tensor **outputs)
{
    CATCH(frame)
        return model_poison_outputs(model, outputs);
    model_expect_arrays(model, inputs, outputs);
    model_run(model, inputs, outputs);
    return DG_OK;
}
