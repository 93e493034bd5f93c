/* The element is computed a second time, with another value for each undefined cast. If the two
 * agree, then the model has clamped that cast or selected around it. */
#include "frontend/trace/float_casts.h"

#include <stdlib.h>

#include "base/dtype.h"
#include "base/error.h"
#include "ir/build.h"
#include "ir/facts/facts.h"

/* The size assumed for an unbounded dim when deciding whether a cast may saturate. */
#define LARGEST_USUAL_DIM ((int64_t)1 << 30)

typedef VEC(ir_node *) node_list;

static bool is_float_cast(const ir_node *node)
{
    return node->op == IR_CAST && node->dtype != DG_BOOL &&
           dtype_is_float(node->operands[0]->dtype);
}

static int by_id(const void *a, const void *b)
{
    return (*(ir_node *const *)a)->id - (*(ir_node *const *)b)->id;
}

/* The integer and bool nodes that compute the element from sizes, in the graph's order. */
static node_list integer_steps(ir_node *element)
{
    map seen = {0};
    node_list steps = {0};
    VEC_PUSH(scratch(), &steps, element);
    for (int i = 0; i < steps.count; i++) {
        for (int k = 0; k < steps.items[i]->operand_count; k++) {
            ir_node *operand = steps.items[i]->operands[k];
            if (operand->origin == IR_FROM_SIZES && !dtype_is_float(operand->dtype) &&
                !ir_is_effect(operand->op) && map_add_pointer(scratch(), &seen, operand))
                VEC_PUSH(scratch(), &steps, operand);
        }
    }
    qsort((void *)steps.items, (size_t)steps.count, sizeof(ir_node *), by_id);
    return steps;
}

static bool may_saturate_int32(sym max)
{
    CATCH(frame) {
        raise_unless_too_large();
        return true;
    }
    /* Scaled by 2^32, a value fits in 64 bits only if it fits in 32 itself. */
    return interval_is_unbounded(max) ||
           !sym_always_fits(sym_scale(sym_offset(max, 1), (int64_t)1 << 32), LARGEST_USUAL_DIM);
}

/* The cast, with another value for NaN. That value is odd, so no product wraps it to 0. */
static ir_node *with_other_nan(facts *known, ir_node *cast)
{
    ir_node *real = cast->operands[0];
    if (!facts_bounds(known, real).may_be_nan)
        return cast;
    return ir_select(ir_binary(IR_NE, real, real),
                     ir_int(cast->graph, cast->dtype, dtype_min(cast->dtype) + 1), cast);
}

/* The cast, with a smaller value where it saturates int32. */
static ir_node *with_other_overflow(facts *known, ir_node *cast)
{
    if (cast->dtype != DG_INT32 ||
        !may_saturate_int32(facts_bounds(known, cast->operands[0]).values.max))
        return cast;
    ir_node *saturated = ir_binary(IR_EQ, cast, ir_int(cast->graph, DG_INT32, INT32_MAX));
    return ir_select(saturated, ir_int(cast->graph, DG_INT32, INT32_MAX / 2), cast);
}

/* The condition that the last step gives the same value after `vary` has changed each cast. */
static sym is_unchanged(facts *known, const node_list *steps, ir_node *(*vary)(facts *, ir_node *))
{
    map changed = {0};
    for (int i = 0; i < steps->count; i++) {
        ir_node *node = steps->items[i];
        ir_node **operands = ARENA_ARRAY(scratch(), ir_node *, node->operand_count);
        bool differs = false;
        for (int k = 0; k < node->operand_count; k++) {
            /* Kernels trust an index, so it keeps its value. */
            bool is_index = (node->op == IR_GATHER || node->op == IR_SCATTER) && k == 1;
            ir_node *other = is_index ? NULL : map_get_pointer(&changed, node->operands[k]);
            operands[k] = other ? other : node->operands[k];
            differs = differs || other;
        }
        ir_node *copy = is_float_cast(node) ? vary(known, node)
                        : differs           ? ir_copy(node->graph, node, operands)
                                            : node;
        if (copy != node)
            *map_at_pointer(scratch(), &changed, node) = copy;
    }
    ir_node *element = steps->items[steps->count - 1];
    ir_node *other = map_get_pointer(&changed, element);
    if (!other)
        return sym_const(1);
    return sym_eq(ir_bind(ir_binary(IR_NE, element, other), (sym_range){0, 1}), sym_const(0));
}

void require_defined_casts(ir_node *element)
{
    if (element->origin != IR_FROM_SIZES || ir_is_effect(element->op))
        return;
    facts *known = facts_new(element->graph, FACTS_FOR_VERDICTS, NULL);
    node_list steps = integer_steps(element);
    sym has_no_nan = is_unchanged(known, &steps, with_other_nan);
    SYM_REQUIRE(has_no_nan, "a size that is computed in floats must not be NaN");
    sym fits = is_unchanged(known, &steps, with_other_overflow);
    SYM_REQUIRE(fits, "a size that is cast to int32 must not overflow");
}
