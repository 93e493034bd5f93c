/* Reads a process's CPU quota from its cgroups. */
#ifndef DIMGUARD_RUNTIME_QUOTA_H
#define DIMGUARD_RUNTIME_QUOTA_H

/* The smallest quota of the process's cgroup and its ancestors, in cores rounded up; INT_MAX if
 * there is none. `process` is its folder, such as /proc/self. */
int rt_cpu_quota(const char *process);

#endif
