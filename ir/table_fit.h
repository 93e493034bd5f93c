/* Fits an expression in one variable to a table of integers. */
#ifndef DIMGUARD_IR_TABLE_FIT_H
#define DIMGUARD_IR_TABLE_FIT_H

#include "symbolic/sym.h"

/* `values` has an entry for each point of the range. False if the expression would be too long.
 * `is_rough` allows a longer one, since rounding to a 16-bit float leaves many small jumps. */
bool table_fit(sym variable, const int64_t *values, sym_range range, bool is_rough, sym *out);

#endif
