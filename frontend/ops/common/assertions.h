/* Checks on data, for ops that are written in other ops. */
#ifndef DIMGUARD_FRONTEND_OPS_COMMON_ASSERTIONS_H
#define DIMGUARD_FRONTEND_OPS_COMMON_ASSERTIONS_H

#include "frontend/ops/common/composites.h"

/* Fails with the message unless each element of the bool tensor is true. */
static inline void require_all(dg_tensor *holds, const char *message)
{
    sym truth = size_expect_valid(dg_item(dg_all(holds, DG_ALL_AXES, false)));
    SYM_REQUIRE(sym_ne(truth, sym_const(0)), "%s", message);
}

static inline dg_tensor *is_between(dg_tensor *x, double min, double max)
{
    return dg_logical_and(dg_ge(x, dg_float(min)), dg_le(x, dg_float(max)));
}

#endif
