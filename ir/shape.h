/* The sizes of an array, as expressions. */
#ifndef DIMGUARD_IR_SHAPE_H
#define DIMGUARD_IR_SHAPE_H

#include <dimguard/lists.h>

#include "symbolic/sym.h"

typedef dg_shape shape;

/* This and shape_append raise DG_ERROR_LIMIT above DG_MAX_RANK. */
shape shape_of(int rank, const sym *sizes);
void shape_append(shape *sizes, sym size);
sym shape_numel(const shape *sizes);
bool shape_is_fixed(const shape *sizes);         /* Every size is a constant. */
bool shape_same(const shape *a, const shape *b); /* Syntactic, as sym_same. */

/* Such as "[batch, 384]", in the scratch arena. */
const char *shape_text(const shape *sizes);

#endif
