/* The only way to read an example value from outside symbolic/. */
#ifndef DIMGUARD_SYMBOLIC_EXAMPLE_H
#define DIMGUARD_SYMBOLIC_EXAMPLE_H

#include "symbolic/sym.h"

/* Only for a foreign tracer, such as PyTorch's. The caller must then guard, with sym_branch,
 * every assumption that the tracer makes about the value. A data-dependent value raises
 * DG_ERROR_DATA_DEPENDENT. */
int64_t sym_reveal_example(sym a);

#endif
