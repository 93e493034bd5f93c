#include "runtime/row_groups.h"

#include <string.h>

static int64_t needed_by(const rt_row_groups *groups, int64_t row, int column)
{
    int64_t value = column == RT_NEEDED_COUNT;
    if (groups->needed)
        memcpy(&value, groups->needed + (row * RT_NEEDED_COLUMNS + column) * (int64_t)sizeof value,
               sizeof value);
    return value;
}

rt_row_groups rt_row_groups_begin(const int64_t *integers, const void *needed, int threads)
{
    int64_t first = integers[RT_ROWS_FIRST];
    rt_row_groups groups = {needed, first + integers[RT_ROWS_COUNT],
                            integers[RT_ROWS_BUDGET] * rt_budget_factor(threads),
                            .current[RT_GROUP_FIRST_ROW] = first};
    groups.positions_left = needed ? 0 : integers[RT_ROWS_COUNT];
    for (int64_t row = first; needed && row < groups.end; row++)
        groups.positions_left += needed_by(&groups, row, RT_NEEDED_COUNT);
    return groups;
}

/* Splits the remaining positions evenly, since a small last group would still read all the
 * weights. */
static int64_t fair_share(const rt_row_groups *groups)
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
    int64_t share = fair_share(groups);
    int64_t positions = groups->needed || share == 0 ? 0 : share - 1;
    group[RT_GROUP_FIRST_POSITION] = needed_by(groups, row, RT_NEEDED_FIRST);
    row += positions;
    do
        positions += needed_by(groups, row++, RT_NEEDED_COUNT);
    while (row < groups->end && positions < share);
    group[RT_GROUP_ROWS] = row - group[RT_GROUP_FIRST_ROW];
    group[RT_GROUP_POSITIONS] = positions;
    groups->positions_left -= positions;
    return true;
}
