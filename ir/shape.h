/* The sizes of an array, as expressions. */
#ifndef DIMGUARD_IR_SHAPE_H
#define DIMGUARD_IR_SHAPE_H

#include <dimguard/lists.h>

#include "symbolic/sym.h"

/* This and shape_append raise DG_ERROR_LIMIT above DG_MAX_RANK. */
dg_shape shape_of(int rank, const sym *sizes);
void shape_append(dg_shape *sizes, sym size);
sym shape_numel(const dg_shape *sizes);
bool shape_is_fixed(const dg_shape *sizes);            /* Every size is a constant. */
bool shape_same(const dg_shape *a, const dg_shape *b); /* Syntactic, as sym_same. */

/* Such as "[batch, 384]", in the scratch arena. */
const char *shape_text(const dg_shape *sizes);

#endif
