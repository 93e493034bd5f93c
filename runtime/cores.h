/* Which cores the process may use, and how many it can keep busy. */
#ifndef DIMGUARD_RUNTIME_CORES_H
#define DIMGUARD_RUNTIME_CORES_H

#include <sched.h>
#include <stdbool.h>

/* The process's affinity mask, which is wider than this thread's if the thread is pinned. False if
 * the system does not report it. */
bool rt_process_cores(cpu_set_t *cores);

/* The number of those cores, or fewer if the process has a CPU quota. */
int rt_count_cores(void);

#endif
