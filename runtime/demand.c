#include "runtime/demand.h"

#include <stdbool.h>

#include "base/memory.h"

void rt_demand_trim(rt_demand *demand, void *block, size_t bytes, double now)
{
    if (demand->since == 0)
        demand->since = now;
    if (bytes < RT_DEMAND_MIN_BYTES || now - demand->since < RT_DEMAND_SECONDS)
        return;
    bool is_oversized = demand->needed < demand->resident / 2;
    if (is_oversized)
        memory_discard((char *)block + demand->needed, bytes - demand->needed);
    if (is_oversized || demand->needed > demand->resident)
        demand->resident = demand->needed;
    demand->needed = 0;
    demand->since = now;
}
