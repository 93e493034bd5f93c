/* How much of a reused block calls have needed lately, so that the rest can go back to the system.
 * The block keeps its address and size: a large call later costs page faults, and no allocation. */
#ifndef DIMGUARD_RUNTIME_DEMAND_H
#define DIMGUARD_RUNTIME_DEMAND_H

#include <stddef.h>

/* Touching pages again costs about a tenth of a second for each GiB, and is paid at most this
 * often.
 */
#define RT_DEMAND_SECONDS 1.0

/* A smaller block is not worth a look at the clock. */
#define RT_DEMAND_FEWEST_BYTES ((size_t)1 << 20)

/* A zeroed one is that of a new block. */
typedef struct rt_demand {
    size_t resident; /* The most that may be in memory. */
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
void rt_demand_settle(rt_demand *demand, void *block, size_t bytes, double now);

#endif
