#include "frontend/trace/float_casts.h"

#include "base/dtype.h"
#include "base/error.h"
#include "ir/build.h"
#include "ir/facts/facts.h"

/* The size assumed for an unbounded dim when deciding whether a cast may saturate. */
#define LARGEST_USUAL_DIM ((int64_t)1 << 30)

static bool is_list(const ir_node *node)
{
    sym count = shape_numel(&node->shape);
    return sym_is_const(count) && count.value > 0;
}

/* The condition that some element of the bool tensor is set. */
static sym any_is_set(ir_node *flags)
{
    ir_node *flat = ir_reshape(flags, &(shape){1, {shape_numel(&flags->shape)}});
    ir_node *any = ir_reduce(IR_MAX, ir_cast(flat, DG_INT64), 1);
    return sym_ne(ir_bind(any, (sym_range){0, 1}), sym_const(0));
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

static void require_of_cast(facts *known, ir_node *cast, sym item)
{
    ir_node *real = cast->operands[0];
    bounds values = facts_bounds(known, real);
    if (values.may_be_nan)
        SYM_REQUIRE(sym_not(any_is_set(ir_binary(IR_NE, real, real))),
                    "a size that is computed in floats must not be NaN");
    if (cast->dtype != DG_INT32 || !may_saturate_int32(values.values.max))
        return;
    ir_node *saturated = ir_binary(IR_EQ, cast, ir_int(cast->graph, DG_INT32, INT32_MAX));
    SYM_REQUIRE(sym_implies(any_is_set(saturated), sym_lt(item, sym_const(INT32_MAX))),
                "a size that is cast to int32 must not overflow");
}

void require_defined_casts(ir_node *element, sym item)
{
    facts *known = facts_new(element->graph, FACTS_FOR_VERDICTS, NULL);
    map seen = {0};
    VEC(ir_node *) waiting = {0};
    VEC_PUSH(scratch(), &waiting, element);
    while (waiting.count > 0) {
        ir_node *node = waiting.items[--waiting.count];
        /* A select is how a model avoids an undefined value, and a bool keeps nothing of one. */
        if (node->origin != IR_FROM_SIZES || node->op == IR_SELECT || node->dtype == DG_BOOL ||
            dtype_is_float(node->dtype) || !map_add_pointer(scratch(), &seen, node))
            continue;
        if (node->op == IR_CAST && dtype_is_float(node->operands[0]->dtype) && is_list(node))
            require_of_cast(known, node, item);
        for (int i = 0; i < node->operand_count; i++)
            VEC_PUSH(scratch(), &waiting, node->operands[i]);
    }
}
