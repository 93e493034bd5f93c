/* Tracks the recent high-water mark of a reused block, so that the pages above it can go back to
 * the system. The block keeps its address and size, so a later large call costs page faults but no
 * allocation. */
#ifndef DIMGUARD_RUNTIME_DEMAND_H
#define DIMGUARD_RUNTIME_DEMAND_H

#include <stddef.h>

/* The tracking period. Faulting pages back in costs about 0.1 s per GiB, at most once per
 * period. */
#define RT_DEMAND_SECONDS 1.0

/* A smaller block is not worth reading the clock for. */
#define RT_DEMAND_MIN_BYTES ((size_t)1 << 20)

/* All zeros for a new block. */
typedef struct rt_demand {
    size_t resident; /* An upper bound on the resident bytes. */
    size_t needed;   /* The most that a call has needed since `since`. */
    double since;
} rt_demand;

static inline void rt_demand_note(rt_demand *demand, size_t bytes)
{
    if (bytes > demand->needed)
        demand->needed = bytes;
}

/* If a whole period has passed, and its calls needed less than half of what is resident, discards
 * the rest of the block. */
void rt_demand_trim(rt_demand *demand, void *block, size_t bytes, double now);

#endif
