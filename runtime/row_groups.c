#include "runtime/row_groups.h"

#include <string.h>

static int64_t read_needed_positions(const rt_row_groups *groups, int64_t row, int column)
{
    int64_t value = column == RT_NEEDED_COUNT;
    if (groups->needed_positions)
        memcpy(&value,
               groups->needed_positions +
                   (row * RT_NEEDED_COLUMNS + column) * (int64_t)sizeof value,
               sizeof value);
    return value;
}

rt_row_groups rt_row_groups_begin(const int64_t *integers, const void *needed_positions,
                                  int threads)
{
    int64_t first = integers[RT_ROWS_FIRST];
    rt_row_groups groups = {needed_positions, first + integers[RT_ROWS_COUNT],
                            integers[RT_ROWS_BUDGET] * rt_budget_factor(threads),
                            .current[RT_GROUP_FIRST_ROW] = first};
    groups.positions_left = needed_positions ? 0 : integers[RT_ROWS_COUNT];
    for (int64_t row = first; needed_positions && row < groups.end; row++)
        groups.positions_left += read_needed_positions(&groups, row, RT_NEEDED_COUNT);
    return groups;
}

/* Splits the remaining positions evenly, since a small last group would still read all the
 * weights. */
static int64_t target_positions(const rt_row_groups *groups)
{
    if (groups->budget == 0 || groups->positions_left == 0)
        return 0;
    int64_t count = (groups->positions_left - 1) / groups->budget + 1;
    return (groups->positions_left - 1) / count + 1;
}

bool rt_row_groups_next(rt_row_groups *groups)
{
    int64_t *group = groups->current;
    int64_t row = group[RT_GROUP_FIRST_ROW] += group[RT_GROUP_ROWS];
    group[RT_GROUP_EARLIER_POSITIONS] += group[RT_GROUP_POSITIONS];
    if (row == groups->end)
        return false;
    int64_t target = target_positions(groups);
    /* Where each row is one position, skip straight to the group's last row. */
    int64_t positions = groups->needed_positions || target == 0 ? 0 : target - 1;
    group[RT_GROUP_FIRST_POSITION] = read_needed_positions(groups, row, RT_NEEDED_FIRST);
    row += positions;
    do
        positions += read_needed_positions(groups, row++, RT_NEEDED_COUNT);
    while (row < groups->end && positions < target);
    group[RT_GROUP_ROWS] = row - group[RT_GROUP_FIRST_ROW];
    group[RT_GROUP_POSITIONS] = positions;
    groups->positions_left -= positions;
    return true;
}
