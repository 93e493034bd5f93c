/* Sizes that may be symbolic, and conditions on them. */
#ifndef DIMGUARD_SIZES_H
#define DIMGUARD_SIZES_H

#include <dimguard/error.h>

/* A plain integer on real tensors, an expression in the dims while tracing. It is a struct so that
 * `n > 4` does not compile: a comparison has to go through dg_int_gt, which records the guard.
 * The fields are private. One made while tracing is valid until the trace ends. */
typedef struct dg_int {
    const struct dg_expr *expr;
    int64_t value;
} dg_int;

/* A symbolic condition on sizes. It records no guard until it is evaluated. */
typedef struct dg_cond {
    dg_int truth;
} dg_cond;

/* A plain integer as a dg_int. */
static inline dg_int dg_int_from(int64_t value)
{
    dg_int result = {NULL, value};
    return result;
}

/* The identity, since DG_INT's _Generic needs a function for each type. */
static inline dg_int dg_int_itself(dg_int value)
{
    return value;
}

/* A dg_int from a dg_int or from any C integer. The macros below apply it to their operands. */
#ifdef __cplusplus
static inline dg_int dg_int_from(dg_int value)
{
    return value;
}
#define DG_INT(n) dg_int_from(n)
#else
#define DG_INT(n) _Generic((n), dg_int: dg_int_itself, default: dg_int_from)(n)
#endif

typedef enum dg_int_op {
    DG_INT_ADD = 0,
    DG_INT_SUB = 1,
    DG_INT_MUL = 2,
    DG_INT_DIV = 3, /* Rounds down, as Python's `//`. Requires a divisor other than 0. */
    DG_INT_MOD = 4, /* Takes the divisor's sign, as Python's `%`. */
    DG_INT_MIN = 5,
    DG_INT_MAX = 6,
} dg_int_op;

/* Arithmetic. An overflow is an error, which the result passes on like a poison tensor. */
DG_API dg_int dg_int_apply_at(const char *where, dg_int_op op, dg_int a, dg_int b);
#define dg_int_add(a, b) dg_int_apply_at(DG_HERE, DG_INT_ADD, DG_INT(a), DG_INT(b))
#define dg_int_sub(a, b) dg_int_apply_at(DG_HERE, DG_INT_SUB, DG_INT(a), DG_INT(b))
#define dg_int_mul(a, b) dg_int_apply_at(DG_HERE, DG_INT_MUL, DG_INT(a), DG_INT(b))
#define dg_int_div(a, b) dg_int_apply_at(DG_HERE, DG_INT_DIV, DG_INT(a), DG_INT(b))
#define dg_int_mod(a, b) dg_int_apply_at(DG_HERE, DG_INT_MOD, DG_INT(a), DG_INT(b))
#define dg_int_min(a, b) dg_int_apply_at(DG_HERE, DG_INT_MIN, DG_INT(a), DG_INT(b))
#define dg_int_max(a, b) dg_int_apply_at(DG_HERE, DG_INT_MAX, DG_INT(a), DG_INT(b))

typedef enum dg_relation {
    DG_EQ = 0,
    DG_NE = 1,
    DG_LT = 2,
    DG_LE = 3,
    DG_GT = 4,
    DG_GE = 5,
} dg_relation;

/* Builds a condition, as in `dg_compare(n, DG_LE, 512)`. Records nothing. */
DG_API dg_cond dg_compare_at(const char *where, dg_int a, dg_relation relation, dg_int b);
#define dg_compare(a, relation, b) dg_compare_at(DG_HERE, DG_INT(a), relation, DG_INT(b))

/* The condition that both hold. */
DG_API dg_cond dg_cond_and(dg_cond a, dg_cond b);

/* The condition that either holds. */
DG_API dg_cond dg_cond_or(dg_cond a, dg_cond b);

/* The condition that it does not hold. */
DG_API dg_cond dg_cond_not(dg_cond a);

/* Whether the condition holds at every size that can reach this point. Records nothing, so the
 * answer may only choose between ways to compute the same result. */
DG_API bool dg_is_proven(dg_cond condition);

/* The condition's outcome in this call. Unless it is proven either way, it becomes a guard. */
DG_API bool dg_branch_at(const char *where, dg_cond condition);
#define dg_branch(condition) dg_branch_at(DG_HERE, condition)
#define dg_int_eq(a, b) dg_branch(dg_compare(a, DG_EQ, b))
#define dg_int_ne(a, b) dg_branch(dg_compare(a, DG_NE, b))
#define dg_int_lt(a, b) dg_branch(dg_compare(a, DG_LT, b))
#define dg_int_le(a, b) dg_branch(dg_compare(a, DG_LE, b))
#define dg_int_gt(a, b) dg_branch(dg_compare(a, DG_GT, b))
#define dg_int_ge(a, b) dg_branch(dg_compare(a, DG_GE, b))

/* States that the model is valid only where the condition holds; later code may rely on it. Strict
 * bounds must imply it. On other dims it is checked before any kernel runs, and on a size that
 * depends on data it becomes a run-time assertion. */
DG_API dg_status dg_check_at(const char *where, dg_cond condition, const char *why);
#define dg_check(condition, why) dg_check_at(DG_HERE, condition, why)

/* The plain value. While tracing, this guards that it is always this value. 0 after an error. */
DG_API int64_t dg_int_value_at(const char *where, dg_int n);
#define dg_int_value(n) dg_int_value_at(DG_HERE, DG_INT(n))

/* The value or expression as text, owned by the innermost scope. Records nothing. */
DG_API const char *dg_int_text(dg_int n);

#endif
