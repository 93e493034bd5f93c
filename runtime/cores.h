/* How many cores the process can keep busy. */
#ifndef DIMGUARD_RUNTIME_CORES_H
#define DIMGUARD_RUNTIME_CORES_H

/* Those of its affinity, or fewer if its container has a quota of CPU time. */
int rt_count_cores(void);

/* The quota of the control group in that folder, in cores rounded up; INT_MAX if it has none. */
int rt_group_quota(const char *folder);

#endif
