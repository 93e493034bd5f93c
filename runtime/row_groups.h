/* Divides a batch's rows into groups of about equal work. */
#ifndef DIMGUARD_RUNTIME_ROW_GROUPS_H
#define DIMGUARD_RUNTIME_ROW_GROUPS_H

#include "runtime/abi.h"

/* The columns of a loop's first input. */
enum {
    RT_NEEDED_FIRST,
    RT_NEEDED_COUNT,
    RT_NEEDED_COLUMNS
};

typedef struct rt_row_groups {
    const char *needed; /* The loop's first input, or NULL if each row counts as one position. */
    int64_t end;
    int64_t budget;
    int64_t positions_left;
    int64_t current[RT_GROUP_SYMBOLS];
} rt_row_groups;

/* `integers` are those of rt_row_loop. */
rt_row_groups rt_row_groups_begin(const int64_t *integers, const void *needed, int threads);

/* Advances `current` to the next group, or returns false. A group exceeds the budget by at most its
 * last row. */
bool rt_row_groups_next(rt_row_groups *groups);

static inline int64_t rt_budget_factor(int threads)
{
    return (threads + RT_BUDGET_THREADS - 1) / RT_BUDGET_THREADS;
}

#endif
