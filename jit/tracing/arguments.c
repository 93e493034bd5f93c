#include "jit/tracing/arguments.h"

#include <string.h>

#include "base/error.h"
#include "frontend/tensor/history.h"

/* The smallest size at which models take their usual path. */
#define GUESSED_SIZE 2

static bool is_described(const dg_tensor_info *input)
{
    return input->has_dtype && input->rank >= 0;
}

bool arguments_are_described(const dg_model *model)
{
    bool all = true;
    for (int i = 0; i < model->info.input_count; i++)
        all = all && is_described(model->info.inputs[i]);
    return all;
}

static leaf leaf_of_description(const dg_tensor_info *described, int input)
{
    if (!is_described(described))
        raise_at(described->name, DG_ERROR_INPUT,
                 "the model does not give the dtype and rank of its input '%s', so this needs an "
                 "example input",
                 described->name);
    int64_t sizes[DG_MAX_RANK] = {0};
    for (int axis = 0; axis < described->rank && axis < DG_MAX_RANK; axis++)
        sizes[axis] = described->dims[axis] ? GUESSED_SIZE : described->sizes[axis];
    return (leaf){{input, -1, NULL},
                  described->name,
                  described,
                  .plain = rt_tensor_describe(described->dtype, described->rank, sizes)};
}

static leaf leaf_of_tensor(leaf_key key, const char *name, const dg_tensor_info *described,
                           const dg_tensor *tensor)
{
    return (leaf){key,
                  name,
                  described,
                  tensor->plain,
                  .has_example = true,
                  .is_number = tensor->is_number,
                  .marks = tensor->marks,
                  .autograd_state = history_state_of(tensor)};
}

static void add_tensor(leaf_vec *leaves, const dg_tensor_info *described, int input,
                       const dg_tensor *tensor)
{
    model_expect_input(described, tensor);
    if (dg_is_fake(tensor))
        raise_at(described->name, DG_ERROR_ARGUMENT, "the input '%s' is a fake tensor",
                 described->name);
    if (tensor->part_count == 0)
        VEC_PUSH(scratch(), leaves,
                 leaf_of_tensor((leaf_key){input, -1, NULL}, described->name, described, tensor));
    for (int part = 0; part < tensor->part_count; part++) {
        const tensor_part *each = &tensor->parts[part];
        const char *name = arena_format(scratch(), "%s.%s", described->name, each->name);
        VEC_PUSH(scratch(), leaves,
                 leaf_of_tensor((leaf_key){input, part, each->name}, name, NULL, each->tensor));
    }
}

leaf_vec arguments_flatten(const dg_model *model, dg_tensor *const *inputs)
{
    leaf_vec leaves = {0};
    for (int i = 0; i < model->info.input_count; i++) {
        if (inputs)
            add_tensor(&leaves, model->info.inputs[i], i, inputs[i]);
        else
            VEC_PUSH(scratch(), &leaves, leaf_of_description(model->info.inputs[i], i));
    }
    return leaves;
}

dg_tensor *arguments_find(dg_tensor *const *inputs, const leaf_key *key)
{
    dg_tensor *input = inputs[key->input];
    if (key->part < 0)
        return input && input->part_count == 0 ? input : NULL;
    if (!input || key->part >= input->part_count ||
        strcmp(input->parts[key->part].name, key->part_name) != 0)
        return NULL;
    return input->parts[key->part].tensor;
}

dg_tensor **arguments_assemble(const dg_model *model, const input_spec *specs, int count,
                               dg_tensor *const *tensors)
{
    dg_tensor **inputs = ARENA_ARRAY(scratch(), dg_tensor *, model->info.input_count);
    tensor_part *parts = ARENA_ARRAY(scratch(), tensor_part, count);
    for (int i = 0; i < count; i++) {
        const leaf_key *key = &specs[i].key;
        parts[i] = (tensor_part){key->part_name, tensors[i]};
        if (key->part < 0)
            inputs[key->input] = tensors[i];
        else if (i + 1 == count || specs[i + 1].key.input != key->input)
            inputs[key->input] = tensor_new_composite(&parts[i - key->part], key->part + 1);
    }
    return inputs;
}
