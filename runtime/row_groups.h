/* Divides a batch's rows into groups of about equal work. */
#ifndef DIMGUARD_RUNTIME_ROW_GROUPS_H
#define DIMGUARD_RUNTIME_ROW_GROUPS_H

#include "runtime/abi.h"

/* The columns of the first input of a loop that skips padding: the range of positions that each row
 * needs. */
enum {
    RT_NEEDED_FIRST,
    RT_NEEDED_COUNT,
    RT_NEEDED_COLUMNS
};

typedef struct rt_row_groups {
    const char *needed_positions; /* The loop's first input, or NULL for one position a row. */
    int64_t end;                  /* One past the last row. */
    int64_t budget;               /* The target positions per group. */
    int64_t positions_left;
    int64_t current[RT_GROUP_SYMBOLS];
} rt_row_groups;

/* `integers` are those of rt_row_loop. */
rt_row_groups rt_row_groups_begin(const int64_t *integers, const void *needed_positions,
                                  int threads);

/* Advances `current` to the next group, or returns false. A group exceeds the budget by at most its
 * last row. */
bool rt_row_groups_next(rt_row_groups *groups);

static inline int64_t rt_budget_factor(int threads)
{
    return (threads + RT_BUDGET_THREADS - 1) / RT_BUDGET_THREADS;
}

#endif
