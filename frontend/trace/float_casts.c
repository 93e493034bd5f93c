/* The scalar is computed a second time, with a different result for each undefined cast. If the two
 * agree, the model has clamped or discarded that cast's result. */
#include "frontend/trace/float_casts.h"

#include <stdlib.h>

#include "base/dtype.h"
#include "base/error.h"
#include "ir/build.h"
#include "ir/facts/facts.h"

/* The size assumed for an unbounded dim when deciding whether a cast may saturate. */
#define ASSUMED_MAX_DIM ((int64_t)1 << 30)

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
static node_list integer_ancestors(ir_node *element)
{
    map seen = {0};
    node_list ancestors = {0};
    VEC_PUSH(scratch(), &ancestors, element);
    for (int i = 0; i < ancestors.count; i++) {
        for (int k = 0; k < ancestors.items[i]->operand_count; k++) {
            ir_node *operand = ancestors.items[i]->operands[k];
            if (operand->origin == IR_FROM_SIZES && !dtype_is_float(operand->dtype) &&
                !ir_is_effect(operand->op) && map_add_pointer(scratch(), &seen, operand))
                VEC_PUSH(scratch(), &ancestors, operand);
        }
    }
    qsort((void *)ancestors.items, (size_t)ancestors.count, sizeof(ir_node *), by_id);
    return ancestors;
}

static bool may_saturate_int32(sym max)
{
    CATCH(frame) {
        raise_unless_too_large();
        return true;
    }
    /* Scaled by 2^32, a value fits in 64 bits only if it fits in 32 itself. */
    return interval_is_unbounded(max) ||
           !sym_always_fits(sym_scale(sym_offset(max, 1), (int64_t)1 << 32), ASSUMED_MAX_DIM);
}

/* The cast, with another value for NaN. That value is odd, so no product wraps it to 0. */
static ir_node *perturb_nan(facts *analysis, ir_node *cast)
{
    ir_node *operand_value = cast->operands[0];
    if (!facts_bounds(analysis, operand_value).may_be_nan)
        return cast;
    return ir_select(ir_binary(IR_NE, operand_value, operand_value),
                     ir_int(cast->graph, cast->dtype, dtype_min(cast->dtype) + 1), cast);
}

/* The cast, with a smaller value where it saturates int32. */
static ir_node *perturb_overflow(facts *analysis, ir_node *cast)
{
    if (cast->dtype != DG_INT32 ||
        !may_saturate_int32(facts_bounds(analysis, cast->operands[0]).values.max))
        return cast;
    ir_node *saturated = ir_binary(IR_EQ, cast, ir_int(cast->graph, DG_INT32, INT32_MAX));
    return ir_select(saturated, ir_int(cast->graph, DG_INT32, INT32_MAX / 2), cast);
}

/* The condition that the last node gives the same value after `perturb` has changed each cast. */
static sym is_unchanged(facts *analysis, const node_list *ancestors,
                        ir_node *(*perturb)(facts *, ir_node *))
{
    map changed = {0};
    for (int i = 0; i < ancestors->count; i++) {
        ir_node *node = ancestors->items[i];
        ir_node **operands = ARENA_ARRAY(scratch(), ir_node *, node->operand_count);
        bool differs = false;
        for (int k = 0; k < node->operand_count; k++) {
            /* Kernels do not bounds-check an index, so it is not perturbed. */
            bool is_index = (node->op == IR_GATHER || node->op == IR_SCATTER) && k == 1;
            ir_node *other = is_index ? NULL : map_get_pointer(&changed, node->operands[k]);
            operands[k] = other ? other : node->operands[k];
            differs = differs || other;
        }
        ir_node *copy = is_float_cast(node) ? perturb(analysis, node)
                        : differs           ? ir_copy(node->graph, node, operands)
                                            : node;
        if (copy != node)
            *map_at_pointer(scratch(), &changed, node) = copy;
    }
    ir_node *element = ancestors->items[ancestors->count - 1];
    ir_node *other = map_get_pointer(&changed, element);
    if (!other)
        return sym_const(1);
    return sym_eq(ir_bind(ir_binary(IR_NE, element, other), (sym_range){0, 1}), sym_const(0));
}

void require_defined_casts(ir_node *element)
{
    if (element->origin != IR_FROM_SIZES || ir_is_effect(element->op))
        return;
    facts *analysis = facts_new(element->graph, FACTS_FOR_VERDICTS, NULL);
    node_list ancestors = integer_ancestors(element);
    sym has_no_nan = is_unchanged(analysis, &ancestors, perturb_nan);
    SYM_REQUIRE(has_no_nan, "a size that is computed in floats must not be NaN");
    sym fits = is_unchanged(analysis, &ancestors, perturb_overflow);
    SYM_REQUIRE(fits, "a size that is cast to int32 must not overflow");
}
