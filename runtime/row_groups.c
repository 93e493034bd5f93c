#include "runtime/row_groups.h"

#include <string.h>

static int64_t read_row_range(const rt_row_groups *groups, int64_t row, int column)
{
    int64_t value = column == RT_ROW_RANGE_COUNT;
    if (groups->row_ranges)
        memcpy(&value,
               groups->row_ranges + (row * RT_ROW_RANGE_COLUMNS + column) * (int64_t)sizeof value,
               sizeof value);
    return value;
}

rt_row_groups rt_row_groups_begin(const int64_t *integers, const void *row_ranges, int threads)
{
    int64_t first = integers[RT_ROWS_FIRST];
    rt_row_groups groups = {row_ranges, first + integers[RT_ROWS_COUNT],
                            integers[RT_ROWS_BUDGET] * rt_budget_factor(threads),
                            .current[RT_GROUP_FIRST_ROW] = first};
    groups.positions_left = row_ranges ? 0 : integers[RT_ROWS_COUNT];
    for (int64_t row = first; row_ranges && row < groups.end; row++)
        groups.positions_left += read_row_range(&groups, row, RT_ROW_RANGE_COUNT);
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
    int64_t positions = groups->row_ranges || target == 0 ? 0 : target - 1;
    group[RT_GROUP_FIRST_POSITION] = read_row_range(groups, row, RT_ROW_RANGE_FIRST);
    row += positions;
    do
        positions += read_row_range(groups, row++, RT_ROW_RANGE_COUNT);
    while (row < groups->end && positions < target);
    group[RT_GROUP_ROWS] = row - group[RT_GROUP_FIRST_ROW];
    group[RT_GROUP_POSITIONS] = positions;
    groups->positions_left -= positions;
    return true;
}
