/* Ops that pick elements by their places. ops.h says what all ops share. */
#ifndef DIMGUARD_INDEXING_H
#define DIMGUARD_INDEXING_H

#include <dimguard/lists.h>

/* Indexing by integer tensors. An index outside [0, size) is DG_ERROR_INDEX. */
DG_API dg_tensor *dg_embedding_at(const char *where, dg_tensor *table, dg_tensor *index);
#define dg_embedding(table, index) dg_embedding_at(DG_HERE, table, index)
DG_API dg_tensor *dg_index_select_at(const char *where, dg_tensor *x, int axis, dg_tensor *index);
#define dg_index_select(x, axis, index) dg_index_select_at(DG_HERE, x, axis, index)
DG_API dg_tensor *dg_gather_at(const char *where, dg_tensor *x, int axis, dg_tensor *index);
#define dg_gather(x, axis, index) dg_gather_at(DG_HERE, x, axis, index)
DG_API dg_tensor *dg_scatter_at(const char *where, dg_tensor *x, int axis, dg_tensor *index,
                                dg_tensor *updates);
#define dg_scatter(x, axis, index, updates) dg_scatter_at(DG_HERE, x, axis, index, updates)
DG_API dg_tensor *dg_scatter_add_at(const char *where, dg_tensor *x, int axis, dg_tensor *index,
                                    dg_tensor *updates);
#define dg_scatter_add(x, axis, index, updates) dg_scatter_add_at(DG_HERE, x, axis, index, updates)

/* The first size of these results depends on the data: while tracing it is an unbacked symbol.
 * dg_nonzero gives [count, rank], and dg_unique the distinct values in order. */
DG_API dg_tensor *dg_nonzero_at(const char *where, dg_tensor *x);
#define dg_nonzero(x) dg_nonzero_at(DG_HERE, x)
DG_API dg_tensor *dg_masked_select_at(const char *where, dg_tensor *x, dg_tensor *mask);
#define dg_masked_select(x, mask) dg_masked_select_at(DG_HERE, x, mask)
DG_API dg_tensor *dg_unique_at(const char *where, dg_tensor *x);
#define dg_unique(x) dg_unique_at(DG_HERE, x)

#endif
