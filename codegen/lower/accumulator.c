/* Running reductions. */
#include "codegen/loop/primitive.h"
#include "codegen/lower/lower.h"

accumulator accumulator_new(lowering *lower, ir_op combine, dg_dtype dtype, int lanes)
{
    loop_function *fn = lower->fn;
    loop_value *identity = primitive_identity(fn, combine, dtype);
    return (accumulator){combine, loop_variable(fn, loop_splat(fn, identity, lanes))};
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

loop_value *accumulator_across_lanes(lowering *lower, const accumulator *total)
{
    loop_function *fn = lower->fn;
    loop_value *value = loop_get(fn, total->variable);
    for (int distance = value->lanes / 2; distance > 0; distance /= 2)
        value = primitive_binary(fn, total->combine, value,
                                 loop_shuffle(fn, LOOP_ROTATE, value, distance));
    return loop_shuffle(fn, LOOP_EXTRACT, value, 0);
}
