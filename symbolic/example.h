/* The one way for an example value to leave this folder. */
#ifndef DIMGUARD_SYMBOLIC_EXAMPLE_H
#define DIMGUARD_SYMBOLIC_EXAMPLE_H

#include "symbolic/sym.h"

/* For a foreign tracer only. The caller must branch on all that the tracer makes of the value.
 * One that depends on data raises DG_ERROR_DATA_DEPENDENT. */
int64_t sym_reveal_example(sym a);

#endif
