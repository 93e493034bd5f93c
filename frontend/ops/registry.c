/* Finds ops by name. */
#include "frontend/dispatch/op.h"

#include <string.h>

extern op_family aliasing_ops, axis_ops, binary_ops, convolving_ops, copying_ops, factory_ops,
    filtering_ops, folding_ops, indexing_ops, joining_ops, loss_ops, mutating_ops, normalising_ops,
    padding_ops, picking_ops, pooling_ops, primitive_ops, product_ops, reducing_ops, replacing_ops,
    reshaping_ops, scanning_ops, selecting_ops, slicing_ops, splitting_ops, structural_ops,
    unary_ops;

const op_def *const *const op_families[] = {
    aliasing_ops,    axis_ops,       binary_ops,    convolving_ops, copying_ops,   factory_ops,
    filtering_ops,   folding_ops,    indexing_ops,  joining_ops,    loss_ops,      mutating_ops,
    normalising_ops, padding_ops,    picking_ops,   pooling_ops,    primitive_ops, product_ops,
    reducing_ops,    replacing_ops,  reshaping_ops, scanning_ops,   selecting_ops, slicing_ops,
    splitting_ops,   structural_ops, unary_ops,     NULL,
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
