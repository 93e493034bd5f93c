/* Writes a table of integers as an expression in its variable. */
#ifndef DIMGUARD_IR_TABLE_FIT_H
#define DIMGUARD_IR_TABLE_FIT_H

#include "symbolic/sym.h"

/* There is a value for each point of the range. False if the expression would be too long. Rounding
 * to a narrow float leaves many small steps, so `is_rough` allows a longer one. */
bool table_fit(sym variable, const int64_t *values, sym_range range, bool is_rough, sym *out);

#endif
