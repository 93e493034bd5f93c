#include "frontend/ops/common/broadcast.h"

#include "base/error.h"
#include "base/integer.h"
#include "symbolic/broadcast.h"

/* The size that lies `index` axes from the end, where a missing axis has size 1. */
static sym size_from_end(const dg_shape *sizes, int index)
{
    return index <= sizes->rank ? sizes->sizes[sizes->rank - index] : sym_const(1);
}

/* Larger size expressions are left out of the message, since the requirement shows them already. */
#define MAX_QUOTED_WEIGHT 24

void require_broadcast(const dg_shape *a, const dg_shape *b)
{
    for (int index = 1; index <= a->rank && index <= b->rank; index++) {
        sym m = size_from_end(a, index);
        sym n = size_from_end(b, index);
        sym condition = sym_broadcasts_with(m, n);
        if (sym_weight(m) + sym_weight(n) > MAX_QUOTED_WEIGHT)
            SYM_REQUIRE(condition,
                        "to broadcast, the sizes on axis %d must be equal or one of them 1",
                        -index);
        else
            SYM_REQUIRE(
                condition,
                "to broadcast %s with %s, the sizes %s and %s must be equal or one of them 1",
                shape_text(a), shape_text(b), sym_text(m), sym_text(n));
    }
}

void require_broadcast_to(const dg_shape *from, const dg_shape *to)
{
    if (from->rank > to->rank)
        raise_error(DG_ERROR_SHAPE, "%s has too many axes to be broadcast to %s", shape_text(from),
                    shape_text(to));
    for (int index = 1; index <= from->rank; index++) {
        sym m = size_from_end(from, index);
        sym n = size_from_end(to, index);
        SYM_REQUIRE(sym_broadcasts_to(m, n), "to broadcast %s to %s, the size %s must be %s or 1",
                    shape_text(from), shape_text(to), sym_text(m), sym_text(n));
    }
}

dg_shape broadcast_shape(const dg_shape *a, const dg_shape *b)
{
    dg_shape result = {.rank = (int)int_max(a->rank, b->rank)};
    for (int index = 1; index <= result.rank; index++)
        result.sizes[result.rank - index] =
            sym_broadcast(size_from_end(a, index), size_from_end(b, index));
    return result;
}
