/* Random formulas as plain trees, evaluated without the code under test. */
#ifndef DIMGUARD_TESTS_SYMBOLIC_FORMULA_H
#define DIMGUARD_TESTS_SYMBOLIC_FORMULA_H

#include "symbolic/sym.h"
#include "tests/support/testing.h"

typedef struct formula formula;

/* Over variables numbered from 0. They live in the scratch arena. */
formula *formula_random_integer(rng *random, int variables, int depth);
formula *formula_random_condition(rng *random, int variables, int depth);

int64_t formula_value(const formula *tree, const int64_t *values);
sym formula_build(const formula *tree, const sym *variables);

#endif
