/* Running reductions. */
#include "codegen/loop/primitive.h"
#include "codegen/lower/lower.h"

/* Beyond this many terms, a float32 sum is kept in float64. */
#define LONGEST_FLOAT32_SUM 1024

dg_dtype accumulator_dtype(const fused_node *node, sym count)
{
    bool widens = node->dtype == DG_FLOAT32 && node->ir->combine == IR_ADD &&
                  sym_range_of(count).max > LONGEST_FLOAT32_SUM;
    return widens ? DG_FLOAT64 : node->dtype;
}

accumulator accumulator_new(lowering *lower, const fused_node *node, int lanes, sym count)
{
    loop_function *fn = lower->fn;
    ir_op combine = node->ir->combine;
    loop_value *identity = primitive_identity(fn, combine, accumulator_dtype(node, count));
    return (accumulator){combine, node->dtype, loop_variable(fn, loop_splat(fn, identity, lanes))};
}

void accumulator_add(lowering *lower, const accumulator *total, loop_value *value, loop_value *mask)
{
    loop_function *fn = lower->fn;
    if (mask)
        value = loop_select(fn, mask, value, primitive_identity(fn, total->combine, value->dtype));
    if (value->lanes == 1)
        value = loop_splat(fn, value, lower->lanes);
    for (int half = value->lanes / 2; half >= total->variable->lanes; half /= 2)
        value = primitive_binary(fn, total->combine, loop_part(fn, value, 0, half),
                                 loop_part(fn, value, half, half));
    value = loop_convert(fn, value, total->variable->dtype);
    loop_set(fn, total->variable,
             primitive_binary(fn, total->combine, loop_get(fn, total->variable), value));
}

loop_value *accumulator_value(lowering *lower, const accumulator *total)
{
    return loop_convert(lower->fn, loop_get(lower->fn, total->variable), total->dtype);
}

loop_value *accumulator_across_lanes(lowering *lower, const accumulator *total)
{
    loop_function *fn = lower->fn;
    loop_value *value = loop_get(fn, total->variable);
    for (int distance = value->lanes / 2; distance > 0; distance /= 2)
        value = primitive_binary(fn, total->combine, value,
                                 loop_shuffle(fn, LOOP_ROTATE, value, distance));
    return loop_convert(fn, loop_shuffle(fn, LOOP_EXTRACT, value, 0), total->dtype);
}
