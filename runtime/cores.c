#include "runtime/cores.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/integer.h"

/* The number at that place in the file's first line, or 0. */
static int64_t read_number(const char *folder, const char *name, int place)
{
    char line[PATH_MAX];
    (void)snprintf(line, sizeof line, "%s/%s", folder, name);
    FILE *file = fopen(line, "re");
    if (!file)
        return 0;
    char *next = fgets(line, sizeof line, file);
    (void)fclose(file);
    int64_t number = 0;
    for (int i = 0; next && i <= place; i++)
        number = strtoll(next, &next, 10);
    return number;
}

/* Version 2 of control groups has both numbers in one file, and version 1 has a file for each. */
int rt_group_quota(const char *folder)
{
    int64_t quota = read_number(folder, "cpu.max", 0);
    int64_t period = read_number(folder, "cpu.max", 1);
    if (quota <= 0) {
        quota = read_number(folder, "cpu/cpu.cfs_quota_us", 0);
        period = read_number(folder, "cpu/cpu.cfs_period_us", 0);
    }
    return quota > 0 && period > 0 ? (int)int_min((quota - 1) / period + 1, INT_MAX) : INT_MAX;
}

/* Threads beyond the quota would use it up by spinning, and then all be stopped. A container sees
 * its own group as the root. */
int rt_count_cores(void)
{
    cpu_set_t allowed;
    int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)int_min(cores, rt_group_quota("/sys/fs/cgroup"));
}
