#include "ir/shape.h"

#include "base/error.h"
#include "base/text.h"

void shape_append(dg_shape *sizes, sym size)
{
    if (sizes->rank == DG_MAX_RANK)
        raise_error(DG_ERROR_LIMIT, "a tensor would have more than %d axes", DG_MAX_RANK);
    sizes->sizes[sizes->rank++] = size;
}

dg_shape shape_of(int rank, const sym *sizes)
{
    dg_shape result = {0};
    for (int axis = 0; axis < rank; axis++)
        shape_append(&result, sizes[axis]);
    return result;
}

sym shape_numel(const dg_shape *sizes)
{
    return sym_product(sizes->sizes, sizes->rank);
}

bool shape_is_fixed(const dg_shape *sizes)
{
    bool fixed = true;
    for (int axis = 0; axis < sizes->rank; axis++)
        fixed = fixed && sym_is_const(sizes->sizes[axis]);
    return fixed;
}

bool shape_same(const dg_shape *a, const dg_shape *b)
{
    bool same = a->rank == b->rank;
    for (int axis = 0; same && axis < a->rank; axis++)
        same = sym_same(a->sizes[axis], b->sizes[axis]);
    return same;
}

const char *shape_text(const dg_shape *sizes)
{
    text out = {.owner = scratch()};
    for (int axis = 0; axis < sizes->rank; axis++) {
        text_separate(&out, ", ");
        text_add(&out, sym_text(sizes->sizes[axis]));
    }
    return arena_format(scratch(), "[%s]", text_string(&out));
}
