/* The time, for measuring and for short waits. */
#ifndef DIMGUARD_BASE_CLOCK_H
#define DIMGUARD_BASE_CLOCK_H

#include <time.h>

/* Monotonic, from an arbitrary start. */
static inline double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* The same, up to a few milliseconds stale and several times faster to read. */
static inline double clock_coarse_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
