/* A point whose symbols change one at a time. It keeps each atom's value until a symbol in that
 * atom moves, so evaluating a long expression again costs only what has changed. */
#ifndef DIMGUARD_SYMBOLIC_MOVING_POINT_H
#define DIMGUARD_SYMBOLIC_MOVING_POINT_H

#include "base/map.h"
#include "symbolic/sym.h"

/* It lives in its environment's arena. */
typedef struct moving_point {
    /* By symbol id. Append for a new symbol; change only by moving_point_set. */
    VEC(int64_t) values;
    map by_atom;
} moving_point;

void moving_point_set(moving_point *point, const sym_symbol *symbol, int64_t value);

/* As sym_evaluate. */
bool moving_point_evaluate(moving_point *point, sym a, int64_t *out);

#endif
