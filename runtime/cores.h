/* Which cores the process may use, and how many it can keep busy. */
#ifndef DIMGUARD_RUNTIME_CORES_H
#define DIMGUARD_RUNTIME_CORES_H

#include <sched.h>
#include <stdbool.h>

/* The process's affinity, which is more than this thread's if that has been pinned. False if the
 * system does not tell. */
bool rt_process_cores(cpu_set_t *cores);

/* Those, or fewer if it has a quota of CPU time. */
int rt_count_cores(void);

#endif
