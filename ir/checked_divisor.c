#include "ir/checked_divisor.h"

#include "base/dtype.h"
#include "ir/elements.h"
#include "ir/facts/facts.h"
#include "ir/internal.h"

#define WHY "an integer divisor must not be 0"

/* A constant is compared directly, since sym_gt would subtract and could overflow. */
static bool has_sign(sym a, int sign)
{
    if (sym_is_const(a))
        return sign > 0 ? a.value > 0 : a.value < 0;
    return sym_prove((sign > 0 ? sym_gt : sym_lt)(a, sym_const(0)));
}

static bool bounds_exclude_zero(const ir_node *divisor)
{
    if (divisor->dtype == DG_UINT64) /* Bounds are signed. */
        return false;
    interval known = ir_bounds(divisor);
    return has_sign(known.min, 1) || has_sign(known.max, -1);
}

/* Whether the check became requirements on the sizes that the divisor is computed from. */
static bool require_on_sizes(const ir_node *divisor, sym is_unused)
{
    const ir_element_rules rules = {.tables = IR_EXACT_TABLES};
    const sym *elements = shape_is_small(&divisor->shape) ? ir_elements(divisor, &rules) : NULL;
    if (elements) {
        for (int64_t i = 0; i < shape_numel(&divisor->shape).value; i++)
            SYM_REQUIRE(sym_or(sym_ne(elements[i], sym_const(0)), is_unused),
                        "the divisor %s must not be 0", sym_text(elements[i]));
        return true;
    }
    sym index[DG_MAX_RANK];
    for (int axis = 0; axis < divisor->shape.rank; axis++)
        index[axis] = sym_new_index(divisor->graph->env, "i", divisor->shape.sizes[axis]);
    sym value;
    return ir_element(divisor, index, &rules, &value) &&
           sym_require_for_all(sym_or(sym_ne(value, sym_const(0)), is_unused), WHY);
}

void ir_check_divisor(ir_node *divisor, sym is_unused)
{
    ir_graph *graph = divisor->graph;
    if (graph->folds && (bounds_exclude_zero(divisor) || (divisor->origin == IR_FROM_SIZES &&
                                                          require_on_sizes(divisor, is_unused))))
        return;
    ir_node *is_nonzero = ir_binary(IR_NE, divisor, ir_int(graph, divisor->dtype, 0));
    ir_node *is_valid = ir_reduce(IR_MIN, is_nonzero, (1U << divisor->shape.rank) - 1);
    if (graph->folds && is_valid->origin == IR_FROM_CONSTANTS) {
        if (!element_load_int(DG_BOOL, ir_constant_value(is_valid)->data))
            SYM_REQUIRE(is_unused, WHY);
        return;
    }
    /* Fold `is_unused` into the flag, so that the assertion mentions no dim. */
    if (!sym_prove(sym_not(is_unused)))
        is_valid = ir_binary(IR_OR, is_valid, ir_cast(ir_sym(graph, is_unused), DG_BOOL));
    SYM_REQUIRE(sym_ne(ir_bind(is_valid, (sym_range){0, 1}), sym_const(0)), WHY);
}
