#include "frontend/ops/common/broadcast.h"

#include "base/error.h"
#include "base/integer.h"

/* The size that lies `place` axes from the end, where a missing axis has size 1. */
static sym size_from_end(const shape *sizes, int place)
{
    return place <= sizes->rank ? sizes->sizes[sizes->rank - place] : sym_const(1);
}

static sym stretches_to(sym from, sym to)
{
    if (sym_same(from, to) || sym_is(from, 1))
        return sym_const(1);
    return sym_or(sym_eq(from, to), sym_eq(from, sym_const(1)));
}

void require_broadcast(const shape *a, const shape *b)
{
    for (int place = 1; place <= a->rank && place <= b->rank; place++) {
        sym m = size_from_end(a, place);
        sym n = size_from_end(b, place);
        SYM_REQUIRE(sym_or(stretches_to(m, n), sym_eq(n, sym_const(1))),
                    "to broadcast %s with %s, the sizes %s and %s must be equal or one of them 1",
                    shape_text(a), shape_text(b), sym_text(m), sym_text(n));
    }
}

void require_broadcast_to(const shape *from, const shape *to)
{
    if (from->rank > to->rank)
        raise_error(DG_ERROR_SHAPE, "%s has too many axes to be broadcast to %s", shape_text(from),
                    shape_text(to));
    for (int place = 1; place <= from->rank; place++) {
        sym m = size_from_end(from, place);
        sym n = size_from_end(to, place);
        SYM_REQUIRE(stretches_to(m, n), "to broadcast %s to %s, the size %s must be %s or 1",
                    shape_text(from), shape_text(to), sym_text(m), sym_text(n));
    }
}

static sym broadcast_size(sym a, sym b)
{
    if (sym_same(a, b) || sym_is(b, 1))
        return a;
    if (sym_is(a, 1))
        return b;
    sym simpler = sym_weight(a) <= sym_weight(b) ? a : b;
    sym other = sym_same(simpler, a) ? b : a;
    if (sym_is_const(simpler) || sym_prove(stretches_to(other, simpler)))
        return simpler;
    if (sym_prove(stretches_to(simpler, other)))
        return other;
    /* The larger one, unless either is 0. Unlike a select this is one atom, so that the product of
     * such sizes stays one term. */
    sym zero = sym_const(0);
    if (sym_prove(sym_eq(sym_eq(a, zero), sym_eq(b, zero))))
        return sym_max(a, b);
    return sym_max(sym_mul(a, sym_ne(b, zero)), sym_mul(b, sym_ne(a, zero)));
}

shape broadcast_shape(const shape *a, const shape *b)
{
    shape result = {.rank = (int)int_max(a->rank, b->rank)};
    for (int place = 1; place <= result.rank; place++)
        result.sizes[result.rank - place] =
            broadcast_size(size_from_end(a, place), size_from_end(b, place));
    return result;
}
