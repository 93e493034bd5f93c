/* Describes a model's inputs, and checks tensors against those descriptions. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "frontend/model/model.h"
#include "frontend/tensor/tensor.h"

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
