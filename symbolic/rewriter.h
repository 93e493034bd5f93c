/* An incremental substitution. Replacements may be added between calls, but an existing one may
 * change only to an expression of equal value. */
#ifndef DIMGUARD_SYMBOLIC_REWRITER_H
#define DIMGUARD_SYMBOLIC_REWRITER_H

#include "base/map.h"
#include "symbolic/sym.h"

typedef struct sym_rewriter {
    arena *owner;
    sym (*replace)(const sym_symbol *symbol, void *context);
    void *context;
    map shortened; /* By atom: the smaller expression that an earlier call rewrote it to. */
    uint64_t walk; /* The traversal whose results are still current, or 0. */
} sym_rewriter;

/* As sym_map, within one environment. It starts from the results in `shortened`, so that a growing
 * chain of expressions is not rebuilt from the start on each call. */
sym sym_rewrite(sym_rewriter *rewriter, sym a);

/* Call this whenever a replacement has changed. */
static inline void sym_rewriter_update(sym_rewriter *rewriter)
{
    rewriter->walk = 0;
}

#endif
