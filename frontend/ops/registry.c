/* Finds ops by name. */
#include "frontend/ops/op.h"

#include <string.h>

extern op_family unary_ops, binary_ops, selecting_ops, factory_ops, reshaping_ops, axis_ops,
    slicing_ops, joining_ops, padding_ops, indexing_ops, reducing_ops, scanning_ops, filtering_ops,
    product_ops, normalising_ops, pooling_ops, convolving_ops, aliasing_ops, mutating_ops;

const op_def *const *const op_families[] = {
    unary_ops,    binary_ops,     selecting_ops, factory_ops,  reshaping_ops,
    axis_ops,     slicing_ops,    joining_ops,   padding_ops,  indexing_ops,
    reducing_ops, scanning_ops,   filtering_ops, product_ops,  normalising_ops,
    pooling_ops,  convolving_ops, aliasing_ops,  mutating_ops, NULL,
};

const op_def *op_find(const char *name)
{
    for (int family = 0; op_families[family]; family++) {
        for (const op_def *const *op = op_families[family]; *op; op++) {
            if (strcmp((*op)->name, name) == 0)
                return *op;
        }
    }
    return NULL;
}

const char *op_short_name(const op_def *op)
{
    const char *start = strrchr(op->name, ':') + 1;
    return arena_strndup(scratch(), start, strcspn(start, "."));
}
