#include "runtime/quota.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

typedef struct membership {
    const char *group;
    bool is_v2; /* Whether this is cgroup v2. */
} membership;

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

/* The number at index `index` in the file's first line, or 0. */
static int64_t read_number(const char *folder, const char *name, int index)
{
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    char line[64];
    char *next = fgets(line, sizeof line, file);
    (void)fclose(file);
    int64_t number = 0;
    for (int i = 0; next && i <= index; i++)
        number = strtoll(next, &next, 10);
    return number;
}

/* Version 2 of control groups has both numbers in one file, and version 1 has a file for each. */
static int64_t quota_of_group(const char *folder, bool is_v2)
{
    int64_t quota = read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (quota <= 0)
        return INT_MAX;
    int64_t period = read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_period_us", is_v2);
    return period > 0 ? (quota - 1) / period + 1 : INT_MAX;
}

static bool lists_cpu(char *names)
{
    for (const char *name = NULL; (name = strsep(&names, ",\n"));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

/* mountinfo writes a space or a backslash in a path as a backslash and three octal digits. */
static char *unescape(char *path)
{
    char *end = path;
    for (const char *next = path; *next; end++) {
        bool is_escape = *next == '\\' && strspn(next + 1, "01234567") >= 3;
        *end = is_escape ? (char)strtol((char[]){next[1], next[2], next[3], '\0'}, NULL, 8) : *next;
        next += is_escape ? 4 : 1;
    }
    *end = '\0';
    return path;
}

/* The line is "ID PARENT DEVICE ROOT POINT ... - TYPE SOURCE OPTIONS". A container may see only the
 * groups below ROOT. */
static int64_t quota_under_mount(char *line, const void *context)
{
    const char *group = ((const membership *)context)->group;
    bool is_v2 = ((const membership *)context)->is_v2;
    char *options = strstr(line, is_v2 ? " - cgroup2 " : " - cgroup ");
    if (!options || (!is_v2 && !lists_cpu(strrchr(options, ' ') + 1)))
        return INT_MAX;
    for (int skipped = 0; skipped < 3; skipped++)
        (void)strsep(&line, " ");
    const char *root = line ? unescape(strsep(&line, " ")) : NULL;
    const char *mount_point = line ? unescape(strsep(&line, " ")) : NULL;
    if (!mount_point)
        return INT_MAX;
    size_t root_length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    char folder[PATH_MAX];
    if (strncmp(group, root, root_length) != 0 ||
        (group[root_length] && group[root_length] != '/') ||
        snprintf(folder, sizeof folder, "%s%s", mount_point, group + root_length) >= PATH_MAX)
        return INT_MAX;
    int64_t min = quota_of_group(folder, is_v2);
    for (char *slash = NULL; (slash = strrchr(folder + strlen(mount_point), '/'));) {
        *slash = '\0';
        min = int_min(min, quota_of_group(folder, is_v2));
    }
    return min;
}

/* The minimum of `quota_of` over the lines of the file `name` in the process's folder. */
static int64_t min_quota_over_lines(const char *process, const char *name,
                                    int64_t (*quota_of)(char *line, const void *context),
                                    const void *context)
{
    FILE *file = open_in(process, name);
    if (!file)
        return INT_MAX;
    int64_t min = INT_MAX;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;)
        min = int_min(min, quota_of(line, context));
    free(line);
    (void)fclose(file);
    return min;
}

/* The line is "HIERARCHY:CONTROLLERS:GROUP", with no controllers for version 2. */
static int64_t quota_of_membership(char *line, const void *process)
{
    (void)strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line)
        return INT_MAX;
    membership member = {strsep(&line, "\n"), !*controllers};
    if (!member.is_v2 && !lists_cpu(controllers))
        return INT_MAX;
    return min_quota_over_lines(process, "mountinfo", quota_under_mount, &member);
}

int rt_cpu_quota(const char *process)
{
    return (int)min_quota_over_lines(process, "cgroup", quota_of_membership, process);
}
