/* A substitution that grows: once a symbol has a replacement, it keeps one of equal value. */
#ifndef DIMGUARD_SYMBOLIC_REWRITER_H
#define DIMGUARD_SYMBOLIC_REWRITER_H

#include "base/map.h"
#include "symbolic/sym.h"

typedef struct sym_rewriter {
    arena *owner;
    sym (*replace)(const sym_symbol *symbol, void *context);
    void *context;
    map shortened; /* By atom: what an earlier call made of it. */
    uint64_t walk; /* The traversal whose results are still current, or 0. */
} sym_rewriter;

/* As sym_map, within one environment. It goes on from what earlier calls shortened, so that each
 * link of a chain is rebuilt only once. */
sym sym_rewrite(sym_rewriter *rewriter, sym a);

/* Call this whenever a replacement has changed. */
static inline void sym_rewriter_update(sym_rewriter *rewriter)
{
    rewriter->walk = 0;
}

#endif
