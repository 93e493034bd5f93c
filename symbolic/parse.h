/* Parses the size expressions that users write, with Python's syntax and semantics. */
#ifndef DIMGUARD_SYMBOLIC_PARSE_H
#define DIMGUARD_SYMBOLIC_PARSE_H

#include "symbolic/sym.h"

/* Returns the dim of that name, or raises an error. */
typedef sym (*sym_resolver)(const char *name, void *context);

/* Raises DG_ERROR_DECLARATION, pointing at the column, if the text is malformed. */
sym sym_parse(const char *source, sym_resolver resolve, void *context);

#endif
