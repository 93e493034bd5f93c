#include "ir/scalar.h"

#include <math.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/integer.h"
#include "ir/threefry.h"

scalar scalar_load(dg_dtype dtype, const void *address)
{
    if (dtype_is_float(dtype))
        return (scalar){.real = element_load_float(dtype, address)};
    return (scalar){.whole = element_load_int(dtype, address)};
}

void scalar_store(dg_dtype dtype, void *address, scalar value)
{
    if (dtype_is_float(dtype))
        element_store_float(dtype, address, value.real);
    else
        element_store_int(dtype, address, value.whole);
}

static double apply_real(ir_op op, double a, double b)
{
    static double (*const unary[IR_OP_COUNT])(double) = {
        [IR_ABS] = fabs,    [IR_SQRT] = sqrt, [IR_EXP] = exp,         [IR_LOG] = log,
        [IR_SIN] = sin,     [IR_COS] = cos,   [IR_TANH] = tanh,       [IR_ERF] = erf,
        [IR_FLOOR] = floor, [IR_CEIL] = ceil, [IR_ROUND] = nearbyint,
    };
    switch (op) {
    case IR_NEG:
        return -a;
    case IR_ADD:
        return a + b;
    case IR_SUB:
        return a - b;
    case IR_MUL:
        return a * b;
    case IR_DIV:
        return a / b;
    case IR_REM:
        return fmod(a, b);
    case IR_POW:
        return pow(a, b);
    case IR_MIN:
        return isnan(a) || a < b ? a : b;
    case IR_MAX:
        return isnan(a) || a > b ? a : b;
    default:
        ENSURE(unary[op]);
        return unary[op](a);
    }
}

static uint64_t power(uint64_t base, uint64_t exponent)
{
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base)
        result *= exponent & 1 ? base : 1;
    return result;
}

static uint64_t threefry(uint64_t key, uint64_t counter)
{
    uint32_t keys[3] = {(uint32_t)key, (uint32_t)(key >> 32)};
    keys[2] = keys[0] ^ keys[1] ^ THREEFRY_PARITY;
    uint32_t low = (uint32_t)counter;
    uint32_t high = (uint32_t)(counter >> 32);
    for (int round = 0;; round++) {
        if (round % THREEFRY_ROUNDS_PER_KEY == 0) {
            uint32_t injection = (uint32_t)round / THREEFRY_ROUNDS_PER_KEY;
            low += keys[injection % 3];
            high += keys[(injection + 1) % 3] + injection;
        }
        if (round == THREEFRY_ROUNDS)
            return (uint64_t)high << 32 | low;
        int rotation = threefry_rotation(round);
        low += high;
        high = (high << rotation | high >> (32 - rotation)) ^ low;
    }
}

/* Also serves signed values, which arrive sign-extended, for the ops where the sign does not
 * matter. */
static uint64_t apply_unsigned(ir_op op, uint64_t a, uint64_t b)
{
    switch (op) {
    case IR_NEG:
        return 0 - a;
    case IR_NOT:
        return ~a;
    case IR_ADD:
        return a + b;
    case IR_SUB:
        return a - b;
    case IR_MUL:
        return a * b;
    case IR_DIV:
    case IR_FLOOR_DIV:
        return b ? a / b : 0;
    case IR_REM:
    case IR_FLOOR_MOD:
        return b ? a % b : a;
    case IR_RANDOM:
        return threefry(a, b);
    case IR_POW:
        return power(a, b);
    case IR_MIN:
        return a < b ? a : b;
    case IR_MAX:
        return a > b ? a : b;
    case IR_AND:
        return a & b;
    case IR_OR:
        return a | b;
    case IR_XOR:
        return a ^ b;
    default:
        ENSURE(op == IR_ABS);
        return a;
    }
}

static int64_t apply_signed(ir_op op, int64_t a, int64_t b)
{
    switch (op) {
    case IR_ABS:
        return a < 0 ? apply_signed(IR_NEG, a, b) : a;
    case IR_DIV:
        return b == 0 || b == -1 ? int_floor_div(a, b) : a / b;
    case IR_REM:
        return b == 0 || b == -1 ? int_floor_mod(a, b) : a % b;
    case IR_FLOOR_DIV:
        return int_floor_div(a, b);
    case IR_FLOOR_MOD:
        return int_floor_mod(a, b);
    case IR_MIN:
        return int_min(a, b);
    case IR_MAX:
        return int_max(a, b);
    default:
        if (op == IR_POW && b < 0 && a != 1 && a != -1)
            return 0;
        return (int64_t)apply_unsigned(op, (uint64_t)a, (uint64_t)b);
    }
}

static bool compare(ir_op op, dg_dtype dtype, scalar a, scalar b)
{
    bool equal = a.whole == b.whole;
    bool less = dtype == DG_UINT64 ? (uint64_t)a.whole < (uint64_t)b.whole : a.whole < b.whole;
    if (dtype_is_float(dtype)) {
        equal = a.real == b.real;
        less = a.real < b.real;
    }
    if (op == IR_EQ || op == IR_NE)
        return equal == (op == IR_EQ);
    return less || (op == IR_LE && equal);
}

scalar scalar_apply(ir_op op, dg_dtype dtype, scalar a, scalar b)
{
    if (ir_is_comparison(op))
        return (scalar){.whole = compare(op, dtype, a, b)};
    if (dtype_is_float(dtype))
        return (scalar){.real = apply_real(op, a.real, b.real)};
    if (dtype_is_signed(dtype))
        return (scalar){.whole = apply_signed(op, a.whole, b.whole)};
    uint64_t bits = apply_unsigned(op, (uint64_t)a.whole, (uint64_t)b.whole);
    return (scalar){.whole = (int64_t)(dtype == DG_BOOL ? bits & 1 : bits)};
}

scalar scalar_identity(ir_op combine, dg_dtype dtype)
{
    bool is_float = dtype_is_float(dtype);
    if (combine == IR_MIN && is_float)
        return (scalar){.real = INFINITY};
    if (combine == IR_MIN)
        return (scalar){.whole = dtype == DG_UINT64 ? -1 : dtype_max(dtype)};
    if (combine == IR_MAX)
        return is_float ? (scalar){.real = -INFINITY} : (scalar){.whole = dtype_min(dtype)};
    return is_float ? (scalar){.real = combine == IR_MUL} : (scalar){.whole = combine == IR_MUL};
}
