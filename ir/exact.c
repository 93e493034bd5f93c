#include "ir/exact.h"

#include <math.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/integer.h"

#define MAX_DENOMINATOR 1024
#define MIN_INFINITE_FLOAT16 65520 /* The smallest integer that float16 rounds to infinity. */
/* The size assumed for an unbounded dim when deciding whether arithmetic may wrap. */
#define ASSUMED_MAX_DIM ((int64_t)1 << 31)

bool exact_load(dg_dtype dtype, const void *address, exact *out)
{
    if (!dtype_is_float(dtype)) {
        *out = exact_integer(sym_const(element_load_int(dtype, address)));
        return dtype != DG_UINT64 || out->numerator.value >= 0;
    }
    double value = element_load_float(dtype, address);
    for (int64_t denominator = 1; denominator <= MAX_DENOMINATOR; denominator *= 2) {
        double scaled = value * (double)denominator;
        /* A fraction has no negative zero. */
        if (fabs(scaled) < 0x1p53 && scaled == floor(scaled) && (value != 0 || !signbit(value))) {
            *out = (exact){sym_const((int64_t)scaled), denominator, false, NULL};
            return true;
        }
    }
    formula constant = {IR_CONSTANT, dtype, .size = 1, .constant = value};
    *out = (exact){.denominator = 1, .formula = ARENA_COPY(scratch(), formula, &constant, 1)};
    return true;
}

static int64_t to_common_denominator(exact a, exact b, sym *left, sym *right)
{
    int64_t denominator = int_max(a.denominator, b.denominator); /* Both are powers of 2. */
    *left = sym_scale(a.numerator, denominator / a.denominator);
    *right = sym_scale(b.numerator, denominator / b.denominator);
    return denominator;
}

bool exact_select(sym condition, exact yes, exact no, exact *out)
{
    if (sym_is(condition, 1))
        *out = yes;
    if (sym_is(condition, 1) || yes.is_rounded || no.is_rounded || yes.formula || no.formula)
        return sym_is(condition, 1);
    sym left;
    sym right;
    int64_t denominator = to_common_denominator(yes, no, &left, &right);
    *out = (exact){sym_select(condition, left, right), denominator, false, NULL};
    return true;
}

/* Whether `fits` holds: by a branch if `may_guard` and all its symbols are backed, else by
 * proof. */
static bool prove_or_guard(sym fits, bool may_guard)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), fits, &symbols);
    for (int i = 0; i < symbols.count; i++)
        may_guard = may_guard && symbols.items[i]->role == SYM_BACKED;
    return may_guard ? sym_branch(fits, "a size is computed in a type that must hold it exactly")
                     : sym_prove(fits);
}

static bool is_within(sym value, int64_t min, int64_t max, bool may_guard)
{
    return prove_or_guard(sym_and(sym_ge(value, sym_const(min)), sym_le(value, sym_const(max))),
                          may_guard);
}

/* An expression equals the tensor's element only if it does not overflow. Unbounded sizes are
 * checked on each call instead, since otherwise every product of dims would need a guard. */
static bool never_wraps(sym value, bool may_guard)
{
    return may_guard ? prove_or_guard(sym_fits(value), true)
                     : sym_always_fits(value, ASSUMED_MAX_DIM);
}

static bool fits_dtype(exact value, dg_dtype dtype, bool may_guard)
{
    if (!never_wraps(value.numerator, may_guard))
        return false;
    if (!dtype_is_float(dtype))
        return dtype == DG_INT64 || dtype == DG_BOOL ||
               is_within(value.numerator, dtype_min(dtype), dtype_max(dtype), may_guard);
    int64_t max = (int64_t)1 << (dtype == DG_FLOAT64 ? 53 : 24);
    return !dtype_is_half(dtype) && value.denominator <= MAX_DENOMINATOR &&
           is_within(value.numerator, 1 - max, max - 1, may_guard);
}

static sym absolute(sym a)
{
    return sym_max(a, sym_neg(a));
}

static sym truncated_quotient(sym a, sym b)
{
    sym zero = sym_const(0);
    if (sym_prove(sym_and(sym_ge(a, zero), sym_ge(b, zero))))
        return sym_div(a, b);
    sym magnitude = sym_div(absolute(a), absolute(b));
    return sym_select(sym_eq(sym_lt(a, zero), sym_lt(b, zero)), magnitude, sym_neg(magnitude));
}

static sym truncated_remainder(sym a, sym b)
{
    sym magnitude = sym_mod(absolute(a), absolute(b));
    return sym_select(sym_ge(a, sym_const(0)), magnitude, sym_neg(magnitude));
}

static bool apply_unary(ir_op op, dg_dtype dtype, exact a, exact *out)
{
    sym denominator = sym_const(a.denominator);
    *out = a;
    if (op == IR_CAST && dtype_is_float(dtype))
        return !a.is_rounded;
    if (op == IR_FLOOR)
        *out = exact_integer(sym_div(a.numerator, denominator));
    else if (op == IR_CEIL)
        *out = exact_integer(sym_ceil_div(a.numerator, denominator));
    else if (op == IR_CAST && dtype == DG_BOOL)
        *out = exact_integer(sym_ne(a.numerator, sym_const(0)));
    else if (op == IR_CAST && !dtype_is_float(dtype) && a.denominator > 1)
        *out = exact_integer(truncated_quotient(a.numerator, denominator));
    else if (op == IR_NEG || op == IR_ABS)
        out->numerator = (op == IR_NEG ? sym_neg : absolute)(a.numerator);
    else if (op == IR_NOT)
        out->numerator =
            dtype == DG_BOOL ? sym_not(a.numerator) : sym_sub(sym_const(-1), a.numerator);
    else
        return op == IR_CAST;
    return true;
}

static bool divide_floats(exact a, exact b, exact *out)
{
    if (!sym_is_const(b.numerator) || b.numerator.value <= 0)
        return false;
    int64_t denominator = int_checked_mul(a.denominator, b.numerator.value);
    *out = (exact){sym_scale(a.numerator, b.denominator), denominator,
                   (denominator & (denominator - 1)) != 0, NULL};
    return true;
}

static bool raise_to_power(exact base, exact exponent, exact *out)
{
    const int64_t highest = 4;
    if (!sym_is_const(exponent.numerator) || exponent.denominator != 1 || base.denominator != 1 ||
        exponent.numerator.value < 0 || exponent.numerator.value > highest)
        return false;
    *out = exact_integer(sym_const(1));
    for (int64_t i = 0; i < exponent.numerator.value; i++)
        out->numerator = sym_mul(out->numerator, base.numerator);
    return true;
}

/* `x & mask`, for a mask such as 7 or -8, which keeps the low bits or the others. */
static bool mask_bits(sym x, sym mask, exact *out)
{
    if (!sym_is_const(mask))
        return sym_is_const(x) && mask_bits(mask, x, out);
    int64_t low_bits = mask.value < 0 ? ~mask.value : mask.value;
    if (low_bits == INT64_MAX || (low_bits & (low_bits + 1)) != 0)
        return false;
    sym unit = sym_const(low_bits + 1);
    *out = exact_integer(mask.value < 0 ? sym_mul(sym_div(x, unit), unit) : sym_mod(x, unit));
    return true;
}

static bool apply_binary(ir_op op, dg_dtype dtype, exact a, exact b, exact *out)
{
    static sym (*const operations[IR_OP_COUNT])(sym, sym) = {
        [IR_ADD] = sym_add,
        [IR_SUB] = sym_sub,
        [IR_DIV] = truncated_quotient,
        [IR_REM] = truncated_remainder,
        [IR_FLOOR_DIV] = sym_div,
        [IR_FLOOR_MOD] = sym_mod,
        [IR_MIN] = sym_min,
        [IR_MAX] = sym_max,
        [IR_AND] = sym_and,
        [IR_OR] = sym_or,
        [IR_XOR] = sym_ne,
        [IR_EQ] = sym_eq,
        [IR_NE] = sym_ne,
        [IR_LT] = sym_lt,
        [IR_LE] = sym_le,
    };
    bool is_float = dtype_is_float(dtype);
    if (a.is_rounded || b.is_rounded)
        return false;
    if (ir_is_bitwise(op) && dtype != DG_BOOL)
        return op == IR_AND && mask_bits(a.numerator, b.numerator, out);
    if (op == IR_MUL) {
        *out =
            (exact){sym_mul(a.numerator, b.numerator), a.denominator * b.denominator, false, NULL};
        return true;
    }
    if (op == IR_POW)
        return !is_float && raise_to_power(a, b, out);
    if (is_float && (op == IR_DIV || op == IR_REM))
        return op == IR_DIV && divide_floats(a, b, out);
    sym left;
    sym right;
    int64_t denominator = to_common_denominator(a, b, &left, &right);
    *out = (exact){operations[op](left, right), is_float ? denominator : 1, false, NULL};
    return true;
}

static const formula *formula_of(exact value, dg_dtype dtype)
{
    formula leaf = {IR_INTS, dtype, .size = 1, .numerator = value.numerator,
                    .denominator = value.denominator};
    return value.formula ? value.formula : ARENA_COPY(scratch(), formula, &leaf, 1);
}

static bool apply_by_formula(ir_op op, const dg_dtype types[2], const exact operands[2],
                             const ir_element_rules *rules, exact *out)
{
    exact first = operands[0];
    /* All larger sizes give the same infinity, so a table over any bounds stays finite. */
    if (op == IR_CAST && types[1] == DG_FLOAT16 && !first.formula && first.denominator == 1)
        first.numerator = sym_min(first.numerator, sym_const(MIN_INFINITE_FLOAT16));
    formula step = {op, types[1], .operands[0] = formula_of(first, types[0])};
    step.operands[1] = ir_is_binary(op) ? formula_of(operands[1], types[0]) : NULL;
    step.size = (int)int_min(INT32_MAX / 4, 1 + step.operands[0]->size +
                                                (ir_is_binary(op) ? step.operands[1]->size : 0));
    *out = exact_integer(sym_const(0));
    if (dtype_is_float(types[1]) || rules->tables == IR_TABLES_LATER) {
        out->formula = ARENA_COPY(scratch(), formula, &step, 1);
        return true;
    }
    bool clamps = rules->tables == IR_TABLES_FOR_RANGES && dtype_is_float(types[0]);
    return rules->tables != IR_NO_TABLES && tabulate(&step, clamps, &out->numerator);
}

bool exact_apply(ir_op op, const dg_dtype types[2], const exact operands[2],
                 const ir_element_rules *rules, exact *out)
{
    exact a = operands[0];
    exact b = operands[1];
    bool known = !a.formula && !b.formula &&
                 (ir_is_binary(op) ? apply_binary(op, types[1], a, b, out)
                                   : apply_unary(op, types[1], a, out));
    return (known && fits_dtype(*out, types[1], rules->may_guard)) ||
           apply_by_formula(op, types, (exact[]){a, b}, rules, out);
}
