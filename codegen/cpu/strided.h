/* Copies of evenly spaced elements, for packing. */
#ifndef DIMGUARD_CODEGEN_CPU_STRIDED_H
#define DIMGUARD_CODEGEN_CPU_STRIDED_H

#include <stdint.h>
#include <string.h>

typedef struct strided_copy {
    int64_t count;
    int64_t to_step; /* In bytes, like the next. */
    int64_t from_step;
} strided_copy;

static inline void copy_sized(char *to, const char *from, strided_copy copy, size_t size)
{
    for (int64_t i = 0; i < copy.count; i++)
        memcpy(to + i * copy.to_step, from + i * copy.from_step, size);
}

/* A constant size turns the copy of an element into a move. */
static inline void copy_elements(char *to, const char *from, strided_copy copy, size_t size)
{
    if (copy.to_step == (int64_t)size && copy.from_step == (int64_t)size)
        memcpy(to, from, (size_t)copy.count * size);
    else if (size == sizeof(float))
        copy_sized(to, from, copy, sizeof(float));
    else if (size == sizeof(int8_t))
        copy_sized(to, from, copy, sizeof(int8_t));
    else
        copy_sized(to, from, copy, size);
}

#endif
