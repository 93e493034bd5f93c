/* Finds ops by name. */
#include "frontend/dispatch/op.h"

#include <string.h>

/* clang-format off */
#define FAMILIES(X)                                                                                \
    X(advanced_indexing) X(as_strided) X(attention) X(binary) X(channel_norm) X(choosing)          \
    X(composed_scan) X(composed_scatter) X(convolution) X(copying) X(data_sized) X(diagonal)       \
    X(distribution) X(divisor) X(factory) X(fold) X(gather_scatter) X(general_pool) X(grouping)    \
    X(joining) X(loss) X(matmul) X(narrowed) X(norm) X(order_statistic) X(padding) X(permuting)    \
    X(pooling) X(recurrent) X(reducing) X(repeat_flip) X(resampling) X(reshaping) X(scanning)      \
    X(searching) X(slicing) X(sorting) X(splitting) X(structural) X(sum_to_size) X(triangle)       \
    X(unary) X(unit_axis) X(view_scatter) X(writing)
/* clang-format on */

#define DECLARE(name) extern op_family name##_ops;
FAMILIES(DECLARE)

#define LIST(name) name##_ops,
const op_def *const *const op_families[] = {FAMILIES(LIST) NULL};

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
