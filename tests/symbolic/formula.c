#include "tests/symbolic/formula.h"

#include <math.h>

typedef enum operation {
    ADD,
    SUB,
    MUL,
    DIV,
    MOD,
    MIN,
    MAX,
    EQ,
    NE,
    LT,
    LE,
    AND,
    OR,
    NUMBER,
    VARIABLE,
} operation;

struct formula {
    operation op;
    int64_t leaf;
    const formula *a;
    const formula *b;
};

static formula *node(operation op, int64_t leaf, const formula *a, const formula *b)
{
    formula tree = {op, leaf, a, b};
    return ARENA_COPY(scratch(), formula, &tree, 1);
}

formula *formula_random_integer(rng *random, int variables, int depth)
{
    int64_t choice = rng_between(random, 0, 19);
    if (depth == 0 || choice < 3) {
        if (rng_between(random, 0, 4) < 2)
            return node(NUMBER, rng_between(random, -3, 8), NULL, NULL);
        return node(VARIABLE, rng_between(random, 0, variables - 1), NULL, NULL);
    }
    if (choice == 3)
        return formula_random_condition(random, variables, depth - 1);
    formula *a = formula_random_integer(random, variables, depth - 1);
    formula *b = formula_random_integer(random, variables, (int)rng_between(random, 0, depth - 1));
    return node((operation)rng_between(random, ADD, MAX), 0, a, b);
}

formula *formula_random_condition(rng *random, int variables, int depth)
{
    operation op = (operation)rng_between(random, EQ, depth ? OR : LE);
    formula *(*part)(rng *, int, int) =
        op >= AND ? formula_random_condition : formula_random_integer;
    formula *a = part(random, variables, depth - (op >= AND));
    return node(op, 0, a, part(random, variables, depth ? depth - 1 : 0));
}

int64_t formula_value(const formula *tree, const int64_t *values)
{
    if (tree->op >= NUMBER)
        return tree->op == NUMBER ? tree->leaf : values[tree->leaf];
    int64_t a = formula_value(tree->a, values);
    int64_t b = formula_value(tree->b, values);
    int64_t quotient = b ? (int64_t)floorl((long double)a / (long double)b) : 0;
    const int64_t results[] = {
        [ADD] = a + b,
        [SUB] = a - b,
        [MUL] = a * b,
        [DIV] = quotient,
        [MOD] = a - b * quotient,
        [MIN] = a < b ? a : b,
        [MAX] = a > b ? a : b,
        [EQ] = a == b,
        [NE] = a != b,
        [LT] = a < b,
        [LE] = a <= b,
        [AND] = a && b,
        [OR] = a || b,
    };
    return results[tree->op];
}

sym formula_build(const formula *tree, const sym *variables)
{
    static sym (*const builders[])(sym, sym) = {
        [ADD] = sym_add, [SUB] = sym_sub, [MUL] = sym_mul, [DIV] = sym_div, [MOD] = sym_mod,
        [MIN] = sym_min, [MAX] = sym_max, [EQ] = sym_eq,   [NE] = sym_ne,   [LT] = sym_lt,
        [LE] = sym_le,   [AND] = sym_and, [OR] = sym_or,
    };
    if (tree->op >= NUMBER)
        return tree->op == NUMBER ? sym_const(tree->leaf) : variables[tree->leaf];
    sym a = formula_build(tree->a, variables);
    return builders[tree->op](a, formula_build(tree->b, variables));
}
