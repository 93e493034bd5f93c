/* Growable arrays in an arena. A zeroed one is empty. Growing moves the items. */
#ifndef DIMGUARD_BASE_VEC_H
#define DIMGUARD_BASE_VEC_H

#include "base/arena.h"

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        type *items;                                                                               \
        int count;                                                                                 \
        int capacity;                                                                              \
    }

/* The item is evaluated first, so computing it may push to the same vector. */
#define VEC_PUSH(owner, vec, ...)                                                                  \
    do {                                                                                           \
        __typeof__(*(vec)->items) pushed_ = __VA_ARGS__;                                           \
        (vec)->items = (__typeof__((vec)->items))vec_reserve_one(                                  \
            owner, (void *)(vec)->items, (vec)->count, &(vec)->capacity, sizeof pushed_);          \
        (vec)->items[(vec)->count++] = pushed_;                                                    \
    } while (0)

__attribute__((returns_nonnull)) void *vec_reserve_one(arena *owner, void *items, int count,
                                                       int *capacity, size_t item_size);

typedef VEC(const char *) string_vec;
typedef VEC(int) int_vec;

#endif
