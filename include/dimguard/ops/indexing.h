/* Ops that pick elements by index. ops.h says what all ops share. */
#ifndef DIMGUARD_OPS_INDEXING_H
#define DIMGUARD_OPS_INDEXING_H

#include <dimguard/lists.h>

typedef enum dg_index_kind {
    DG_INDEX_AT = 0,
    DG_INDEX_SLICE = 1,
    DG_INDEX_NEW_AXIS = 2,
    DG_INDEX_ELLIPSIS = 3,
    DG_INDEX_TENSOR = 4,
} dg_index_kind;

/* One item between Python's brackets. Write it with the macros below. */
typedef struct dg_index {
    dg_index_kind kind;
    dg_int start; /* Also the index of DG_INDEX_AT. */
    dg_int end;
    dg_int step;
    dg_tensor *tensor;
} dg_index;

/* In Python: i, start:end:step, a lone colon, None, ..., and an integer tensor or a mask. */
#define DG_AT(i) DG_INDEX_(DG_INDEX_AT, i, 0, 0, NULL)
#define DG_SLICE(start, end, step) DG_INDEX_(DG_INDEX_SLICE, start, end, step, NULL)
#define DG_WHOLE_AXIS DG_SLICE(0, INT64_MAX, 1)
#define DG_NEW_AXIS DG_INDEX_(DG_INDEX_NEW_AXIS, 0, 0, 0, NULL)
#define DG_ELLIPSIS DG_INDEX_(DG_INDEX_ELLIPSIS, 0, 0, 0, NULL)
#define DG_BY(tensor) DG_INDEX_(DG_INDEX_TENSOR, 0, 0, 0, tensor)
#define DG_INDEX_(kind, start, end, step, tensor)                                                  \
    DG_LITERAL_(dg_index, kind, DG_INT(start), DG_INT(end), DG_INT(step), tensor)

typedef struct dg_indices {
    int count;
    const dg_index *items;
} dg_indices;

/* A list to pass to an op: x[0, ..., 1:] is `dg_getitem(x, DG_INDICES(DG_AT(0), DG_ELLIPSIS,
 * DG_SLICE(1, DG_END, 1)))`. */
#ifdef __cplusplus
static inline dg_indices dg_indices_from(std::initializer_list<dg_index> items)
{
    return dg_indices{static_cast<int>(items.size()), items.begin()};
}
#define DG_INDICES(...) (dg_indices_from({__VA_ARGS__}))
#else
#define DG_INDICES(...)                                                                            \
    ((dg_indices){(int)(sizeof((dg_index[]){__VA_ARGS__}) / sizeof(dg_index)),                     \
                  (dg_index[]){__VA_ARGS__}})
#endif

/* x[indices], by PyTorch's rules. It is a view unless a mask, or an integer tensor that has axes,
 * is among them. A negative index counts from the end. */
DG_API dg_tensor *dg_getitem_at(const char *where, dg_tensor *x, dg_indices indices);
#define dg_getitem(x, indices) dg_getitem_at(DG_HERE, x, indices)

/* A copy of `x` after x[indices] = values, or after adding the values there. They are converted to
 * its dtype and broadcast. Where an index repeats, the last value stays, or all are added. */
DG_API dg_tensor *dg_index_put_at(const char *where, dg_tensor *x, dg_indices indices,
                                  dg_tensor *values, bool accumulate);
#define dg_index_put(x, indices, values, accumulate)                                               \
    dg_index_put_at(DG_HERE, x, indices, values, accumulate)

/* x[indices] = values, in place. Returns `x`. */
DG_API dg_tensor *dg_setitem_at(const char *where, dg_tensor *x, dg_indices indices,
                                dg_tensor *values);
#define dg_setitem(x, indices, values) dg_setitem_at(DG_HERE, x, indices, values)

/* The table's rows at the integer indices. Here and in the four ops below, an index outside [0,
 * size) is DG_ERROR_INDEX. */
DG_API dg_tensor *dg_embedding_at(const char *where, dg_tensor *table, dg_tensor *index);
#define dg_embedding(table, index) dg_embedding_at(DG_HERE, table, index)

/* The slices along the axis that a vector of indices lists. */
DG_API dg_tensor *dg_index_select_at(const char *where, dg_tensor *x, int axis, dg_tensor *index);
#define dg_index_select(x, axis, index) dg_index_select_at(DG_HERE, x, axis, index)

/* For axis 0, result[i][j] = x[index[i][j]][j]. The result has the index's sizes. */
DG_API dg_tensor *dg_gather_at(const char *where, dg_tensor *x, int axis, dg_tensor *index);
#define dg_gather(x, axis, index) dg_gather_at(DG_HERE, x, axis, index)

/* A copy of `x` after, for axis 0, x[index[i][j]][j] = updates[i][j]. */
DG_API dg_tensor *dg_scatter_at(const char *where, dg_tensor *x, int axis, dg_tensor *index,
                                dg_tensor *updates);
#define dg_scatter(x, axis, index, updates) dg_scatter_at(DG_HERE, x, axis, index, updates)

/* The same, adding the updates. */
DG_API dg_tensor *dg_scatter_add_at(const char *where, dg_tensor *x, int axis, dg_tensor *index,
                                    dg_tensor *updates);
#define dg_scatter_add(x, axis, index, updates) dg_scatter_add_at(DG_HERE, x, axis, index, updates)

/* The int64 indices of the elements that are not 0, as [count, rank]. Here and below the count
 * depends on the data, so while tracing it is an unbacked symbol. */
DG_API dg_tensor *dg_nonzero_at(const char *where, dg_tensor *x);
#define dg_nonzero(x) dg_nonzero_at(DG_HERE, x)

/* The elements where the bool mask is true, as a vector. The two broadcast. */
DG_API dg_tensor *dg_masked_select_at(const char *where, dg_tensor *x, dg_tensor *mask);
#define dg_masked_select(x, mask) dg_masked_select_at(DG_HERE, x, mask)

/* The distinct values, as an ascending vector. */
DG_API dg_tensor *dg_unique_at(const char *where, dg_tensor *x);
#define dg_unique(x) dg_unique_at(DG_HERE, x)

#endif
