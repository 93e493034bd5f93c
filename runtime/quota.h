/* The CPU time that a process's control groups allow it. */
#ifndef DIMGUARD_RUNTIME_QUOTA_H
#define DIMGUARD_RUNTIME_QUOTA_H

/* The least quota of its group and those above, in cores rounded up; INT_MAX if there is none.
 * `process` is its folder, such as /proc/self. */
int rt_cpu_quota(const char *process);

#endif
