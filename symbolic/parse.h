/* Expressions as users type them, in Python's syntax and with its meaning. */
#ifndef DIMGUARD_SYMBOLIC_PARSE_H
#define DIMGUARD_SYMBOLIC_PARSE_H

#include "symbolic/sym.h"

/* Gives the named dim, or raises. */
typedef sym (*sym_resolver)(const char *name, void *context);

/* Raises DG_ERROR_DECLARATION, pointing at the column, if the text is malformed. */
sym sym_parse(const char *source, sym_resolver resolve, void *context);

#endif
