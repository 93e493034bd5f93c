/* The arithmetic steps of runtime/abi.h. */
#ifndef DIMGUARD_RUNTIME_ARITHMETIC_H
#define DIMGUARD_RUNTIME_ARITHMETIC_H

#include "base/integer.h"
#include "runtime/abi.h"

/* False if the result overflows. */
static inline bool rt_calculate(rt_opcode opcode, int64_t a, int64_t b, int64_t *result)
{
    switch (opcode) {
    case RT_ADD:
        return !__builtin_add_overflow(a, b, result);
    case RT_MUL:
        return !__builtin_mul_overflow(a, b, result);
    case RT_DIV:
        *result = int_floor_div(a, b);
        return !int_div_overflows(a, b);
    case RT_MOD:
        *result = int_floor_mod(a, b);
        return true;
    case RT_MIN:
        *result = int_min(a, b);
        return true;
    case RT_MAX:
        *result = int_max(a, b);
        return true;
    case RT_EQ:
        *result = a == b;
        return true;
    case RT_NE:
        *result = a != b;
        return true;
    default:
        *result = a >= b;
        return true;
    }
}

#endif
