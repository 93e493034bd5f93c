#include "frontend/model/model.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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

const dg_model_info *dg_model_get_info(const dg_model *model)
{
    return model ? &model->info : NULL;
}

static const dg_tensor_info *const *undescribed(arena *owner, const char *prefix, int count)
{
    const dg_tensor_info **list = ARENA_ARRAY(owner, const dg_tensor_info *, count);
    for (int i = 0; i < count; i++) {
        dg_tensor_info info = {.name = arena_format(owner, "%s%d", prefix, i), .rank = -1};
        list[i] = ARENA_COPY(owner, dg_tensor_info, &info, 1);
    }
    return list;
}

/* Its arena is still the scratch arena's child. */
static dg_model *new_c_model(bool has_body, int input_count, int output_count, dg_model **out)
{
    if (!has_body || !out || input_count < 0 || output_count < 0)
        raise_error(DG_ERROR_ARGUMENT,
                    "a model needs a body, counts of 0 or more, and a place for the result");
    dg_model *model = model_new(arena_new_child(scratch()));
    model->info.input_count = input_count;
    model->info.inputs = undescribed(model->arena, "x", input_count);
    model->info.output_count = output_count;
    model->info.outputs = undescribed(model->arena, "y", output_count);
    return model;
}

static dg_status hand_over(dg_model *model, dg_model_fn body, void *user, dg_model **out)
{
    model->body = body;
    model->user = user;
    arena_cancel(scratch(), model->arena);
    *out = model;
    return DG_OK;
}

dg_status dg_model_new(dg_model_fn body, int input_count, int output_count, void *user,
                       dg_model **out)
{
    CATCH(frame)
        return error_status();
    return hand_over(new_c_model(body != NULL, input_count, output_count, out), body, user, out);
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
    return hand_over(model, run_unary, ARENA_COPY(model->arena, unary_body, &(unary_body){body}, 1),
                     out);
}

static void describe_axis(arena *owner, const char *word, size_t length, int64_t *size,
                          const char **dim)
{
    while (length > 0 && isspace((unsigned char)word[length - 1]))
        length--;
    char *end = NULL;
    errno = 0;
    *size = strtoll(word, &end, 10);
    bool is_number = end == word + length;
    if (length == 0 || (is_number && (*size < 0 || errno == ERANGE)))
        raise_error(DG_ERROR_ARGUMENT, "'%.*s' in a shape is neither a size nor a dim's name",
                    (int)length, word);
    if (!is_number) {
        *size = -1;
        *dim = arena_strndup(owner, word, length);
    }
}

static void describe_shape(arena *owner, const char *list, dg_tensor_info *info)
{
    int64_t *sizes = ARENA_ARRAY(owner, int64_t, DG_MAX_RANK);
    const char **dims = ARENA_ARRAY(owner, const char *, DG_MAX_RANK);
    for (list += strspn(list, " "); *list; list += strspn(list, " "), info->rank++) {
        if (info->rank == DG_MAX_RANK)
            raise_error(DG_ERROR_LIMIT, "a shape has more than %d axes", DG_MAX_RANK);
        size_t length = strcspn(list, ",");
        describe_axis(owner, list, length, &sizes[info->rank], &dims[info->rank]);
        list += length + (list[length] == ',');
    }
    info->sizes = sizes;
    info->dims = dims;
}

dg_status dg_model_describe_input(dg_model *model, int index, const char *name, dg_dtype dtype,
                                  const char *sizes)
{
    CATCH(frame)
        return error_status();
    if (!model || index < 0 || index >= model->info.input_count || !sizes || !dg_dtype_size(dtype))
        raise_error(DG_ERROR_ARGUMENT, "describing an input needs its index, a dtype and a shape");
    if (model->from_file || model->references > 1)
        raise_error(DG_ERROR_ARGUMENT, "only a C model that is not yet compiled can be described");
    for (int i = 0; name && i < model->info.input_count; i++) {
        if (i != index && strcmp(model->info.inputs[i]->name, name) == 0)
            raise_error(DG_ERROR_ARGUMENT, "input %d is named '%s' already", i, name);
    }
    dg_tensor_info *info = (dg_tensor_info *)model->info.inputs[index];
    dg_tensor_info described = {.name = name ? arena_strdup(model->arena, name) : info->name,
                                .has_dtype = true,
                                .dtype = dtype};
    describe_shape(model->arena, sizes, &described);
    *info = described;
    return DG_OK;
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

static const char *described_shape(const dg_tensor_info *info)
{
    text list = {.owner = scratch()};
    for (int axis = 0; axis < info->rank; axis++) {
        text_separate(&list, ", ");
        if (info->dims[axis])
            text_add(&list, info->dims[axis]);
        else
            text_format(&list, "%" PRId64, info->sizes[axis]);
    }
    return text_string(&list);
}

void model_expect_input(const dg_tensor_info *described, const dg_tensor *input)
{
    if (!input)
        raise_at(described->name, DG_ERROR_INPUT, "the input '%s' is missing", described->name);
    tensor_expect_valid(input);
    if (described->has_dtype && input->dtype != described->dtype)
        raise_at(described->name, DG_ERROR_DTYPE, "the input '%s' must be %s, but is %s",
                 described->name, dg_dtype_name(described->dtype), dg_dtype_name(input->dtype));
    if (described->rank >= 0 && input->shape.rank != described->rank)
        raise_at(described->name, DG_ERROR_SHAPE,
                 "the input '%s' must have rank %d, as in [%s], but has the sizes %s",
                 described->name, described->rank, described_shape(described),
                 shape_text(&input->shape));
    for (int axis = 0; axis < described->rank; axis++) {
        if (described->dims[axis])
            continue;
        CATCH(frame)
            raise_again();
        frame.where = described->name;
        SYM_REQUIRE(sym_eq(input->shape.sizes[axis], sym_const(described->sizes[axis])),
                    "the input '%s' must have the sizes [%s], but has %s", described->name,
                    described_shape(described), shape_text(&input->shape));
    }
}

/* The outputs have a reference each in the caller's scratch arena. */
static void run_body(const dg_model *model, dg_tensor *const *inputs, dg_tensor **outputs)
{
    arena *callers = scratch();
    CATCH(frame)
        raise_again();
    scope *own = scope_begin_model();
    arena_defer(scratch(), scope_end_through, own);
    modes wanted = modes_now();
    /* A file's graph is one op to its caller, who cannot move or convert its constants. */
    wanted.in_op = wanted.in_op || model->from_file;
    modes_hold(wanted);
    model->body(inputs, outputs, model->user);
    if (scope_first_error(own))
        raise_described(scope_first_error(own));
    for (int i = 0; i < model->info.output_count; i++) {
        if (!outputs[i])
            raise_error(DG_ERROR_ARGUMENT, "the model did not set its output %d", i);
        tensor_expect_plain(outputs[i]);
        tensor_defer(callers, dg_keep(outputs[i]));
    }
}

void model_invoke(const dg_model *model, dg_tensor *const *inputs, dg_tensor **outputs)
{
    model_expect_supported(model);
    model_expect_body(model);
    dg_tensor **results = ARENA_ARRAY(scratch(), dg_tensor *, model->info.output_count);
    run_body(model, inputs, results);
    for (int i = 0; i < model->info.output_count; i++)
        outputs[i] = scope_adopt(dg_keep(results[i]));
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

dg_status model_fail(const dg_model *model, dg_tensor **outputs)
{
    dg_tensor *poison = tensor_poison();
    for (int i = 0; model && outputs && i < model->info.output_count; i++)
        outputs[i] = poison;
    return error_status();
}

dg_status dg_model_run_eager(dg_model *model, dg_tensor *const *inputs, dg_tensor **outputs)
{
    CATCH(frame)
        return model_fail(model, outputs);
    model_expect_arrays(model, inputs, outputs);
    model_run(model, inputs, outputs);
    return DG_OK;
}
