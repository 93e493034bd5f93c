/* `save TARGET FILE` saves the artifacts c-TARGET.dimguard: a model that takes a composite and a
 * number, folds a frozen tensor, and changes part of an input in place. */
#include <dimguard/dimguard.h>

#include "check.h"

static void accumulate(dg_tensor *const *inputs, dg_tensor **outputs, void *bias)
{
    dg_tensor *values = dg_to(dg_part(inputs[1], "values"), DG_FLOAT32);
    dg_tensor *row = dg_add(dg_mul(values, dg_part(inputs[1], "scale")), bias);
    dg_add_(dg_select(inputs[0], 0, dg_item(inputs[2])), row);
    outputs[0] = dg_sum(inputs[0], DG_AXES(0), false);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    CHECK(dg_scope_begin());
    const int64_t width = 2;
    dg_tensor *bias = dg_freeze(dg_tensor_new(DG_FLOAT32, 1, &width, (float[]){100, 200}));
    dg_tensor *parts[] = {dg_tensor_new(DG_INT8, 1, &width, NULL),
                          dg_tensor_new(DG_FLOAT32, 0, NULL, NULL)};
    dg_tensor *inputs[] = {dg_tensor_new(DG_FLOAT32, 2, (int64_t[]){3, width}, NULL),
                           dg_composite((const char *[]){"values", "scale"}, parts, 2),
                           dg_integer(1)};
    dg_mark_options rows = {.size = sizeof rows, .name = "rows", .min = 2, .max = 8};
    CHECK(dg_mark(inputs[0], (int[]){0}, 1, &rows));

    dg_options options = {.size = sizeof options,
                          .dims = (const char *[]){"x2=0:1"},
                          .dim_count = 1,
                          .target = argv[1]};
    dg_model *model = NULL;
    dg_function *function = NULL;
    CHECK(dg_model_new(accumulate, 3, 1, bias, &model));
    CHECK(dg_compile(model, &options, &function));
    CHECK(dg_prepare(function, inputs));
    CHECK(dg_function_save(function, argv[2]));
    dg_function_free(function);
    dg_model_free(model);
    CHECK(dg_scope_end());
    return 0;
}
