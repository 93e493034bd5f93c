#include "codegen/schedule/threads.h"

loop_value *team_member(loop_function *fn, int team)
{
    return loop_with_int(fn, LOOP_AND, loop_coordinate(fn, LOOP_THREAD), team - 1);
}

loop_value *team_number(loop_function *fn, int team)
{
    return loop_with_int(fn, LOOP_SHR, loop_coordinate(fn, LOOP_THREAD),
                         __builtin_ctz((unsigned)team));
}

static loop_value *shuffle_word(loop_function *fn, loop_value *bits, loop_value *member)
{
    return loop_warp_shuffle(fn, loop_convert(fn, bits, DG_UINT32),
                             loop_convert(fn, member, DG_INT32));
}

loop_value *warp_shuffle(loop_function *fn, loop_value *value, loop_value *member)
{
    dg_dtype dtype = value->dtype;
    if (dg_dtype_size(dtype) < sizeof(uint32_t))
        return primitive_cast(fn, shuffle_word(fn, value, member), dtype);
    if (dg_dtype_size(dtype) == sizeof(uint32_t))
        return loop_bitcast(fn, shuffle_word(fn, loop_bitcast(fn, value, DG_UINT32), member),
                            dtype);
    loop_value *bits = loop_bitcast(fn, value, DG_UINT64);
    loop_value *low = loop_convert(fn, shuffle_word(fn, bits, member), DG_UINT64);
    loop_value *high = shuffle_word(fn, loop_with_int(fn, LOOP_SHR, bits, 32), member);
    high = loop_with_int(fn, LOOP_SHL, loop_convert(fn, high, DG_UINT64), 32);
    return loop_bitcast(fn, loop_binary(fn, LOOP_OR, high, low), dtype);
}

loop_value *warp_reduce(loop_function *fn, int team, ir_op combine, loop_value *value)
{
    loop_value *member = team_member(fn, WARP_THREADS);
    for (int distance = team / 2; distance > 0; distance /= 2) {
        loop_value *partner = loop_with_int(fn, LOOP_XOR, member, distance);
        value = primitive_binary(fn, combine, value, warp_shuffle(fn, value, partner));
    }
    return value;
}

loop_value *block_reduce(loop_function *fn, int team, ir_op combine, loop_value *value,
                         int first_warp)
{
    dg_dtype dtype = value->dtype;
    loop_value *totals = loop_shared(fn, team / WARP_THREADS * (int)sizeof(int64_t));
    loop_if(fn, loop_with_int(fn, LOOP_EQ, team_member(fn, WARP_THREADS), 0));
    loop_store(fn, loop_address(fn, totals, dtype, team_number(fn, WARP_THREADS)), value, NULL);
    loop_end(fn);
    loop_synchronise(fn, LOOP_BARRIER);
    for (int warp = first_warp; warp < team / WARP_THREADS; warp++) {
        loop_value *address = loop_address(fn, totals, dtype, loop_index(fn, warp));
        value = primitive_binary(fn, combine, value, loop_load_ordered(fn, address, dtype));
    }
    return value;
}

loop_value *team_reduce(loop_function *fn, int team, ir_op combine, loop_value *value)
{
    value = warp_reduce(fn, WARP_THREADS, combine, value);
    return team == WARP_THREADS ? value : block_reduce(fn, team, combine, value, 1);
}
