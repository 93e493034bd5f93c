/* The lists that ops take and give: of sizes or axes, and of tensors. */
#ifndef DIMGUARD_LISTS_H
#define DIMGUARD_LISTS_H

#include <dimguard/tensor.h>

/* Sizes or axes, passed by value. Fill one in a loop, or write it with the macros below. */
typedef struct dg_shape {
    int rank;
    dg_int sizes[DG_MAX_RANK];
} dg_shape;

/* One to eight dg_ints and C integers in any mix, as in `DG_SHAPE(n, -1, 4)`. */
#define DG_SHAPE(...)                                                                              \
    DG_LITERAL_(dg_shape, DG_NINTH_(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0),                       \
                {DG_NINTH_(__VA_ARGS__, DG_8_, DG_7_, DG_6_, DG_5_, DG_4_, DG_3_, DG_2_, DG_INT,   \
                           0)(__VA_ARGS__)})
#define DG_AXES DG_SHAPE

/* The empty list: the shape of a scalar, and for a reduction every axis. */
#define DG_NO_SIZES DG_LITERAL_(dg_shape, 0, {{NULL, 0}})
#define DG_ALL_AXES DG_NO_SIZES

/* Borrowed tensors. A list that an op gives belongs to the innermost scope, and after an error it
 * holds one poison tensor. */
typedef struct dg_tensors {
    int count;
    dg_tensor *const *items;
} dg_tensors;

/* A list to pass to an op, as in `dg_cat(DG_TENSORS(a, b), 0)`. */
#ifdef __cplusplus
#include <initializer_list>
static inline dg_tensors dg_tensors_from(std::initializer_list<dg_tensor *> items)
{
    return dg_tensors{static_cast<int>(items.size()), items.begin()};
}
#define DG_TENSORS(...) (dg_tensors_from({__VA_ARGS__}))
#define DG_LITERAL_(type, ...) (type{__VA_ARGS__})
#else
#define DG_TENSORS(...)                                                                            \
    ((dg_tensors){(int)(sizeof((dg_tensor *[]){__VA_ARGS__}) / sizeof(dg_tensor *)),               \
                  (dg_tensor *[]){__VA_ARGS__}})
#define DG_LITERAL_(type, ...) ((type){__VA_ARGS__})
#endif

/* Values, and the int64 indices that they came from. */
typedef struct dg_selection {
    dg_tensor *values;
    dg_tensor *indices;
} dg_selection;

#define DG_NINTH_(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define DG_2_(n, m) DG_INT(n), DG_INT(m)
#define DG_3_(n, ...) DG_INT(n), DG_2_(__VA_ARGS__)
#define DG_4_(n, ...) DG_INT(n), DG_3_(__VA_ARGS__)
#define DG_5_(n, ...) DG_INT(n), DG_4_(__VA_ARGS__)
#define DG_6_(n, ...) DG_INT(n), DG_5_(__VA_ARGS__)
#define DG_7_(n, ...) DG_INT(n), DG_6_(__VA_ARGS__)
#define DG_8_(n, ...) DG_INT(n), DG_7_(__VA_ARGS__)

#endif
