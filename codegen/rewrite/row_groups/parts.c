/* The views by which a value passes from one level to another. */
#include "codegen/rewrite/row_groups/packer.h"

sym level_rows(level at)
{
    return at.kind == LEVEL_GROUP && !sym_is(at.labels->rows, 1) ? at.loop->symbols[RT_GROUP_ROWS]
                                                                 : sym_const(1);
}

/* A KV cache is never cut, and a batch row that has one starts at its first position. */
static bool is_cache(level at, subaxis positions)
{
    return !sym_same(sym_add(positions.offset, positions.extent), at.labels->length);
}

static sym first_position(level at, subaxis positions)
{
    return is_cache(at, positions) ? sym_const(0) : at.loop->symbols[RT_GROUP_FIRST_POSITION];
}

split_shape level_split(level at, const ir_node *old, const label_set *set)
{
    split_shape split = label_set_split(set, &old->shape);
    if (set->has_rows)
        split.sizes.sizes[split.axes[0]] = level_rows(at);
    sym skipped = sym_sub(at.labels->new_positions, at.loop->symbols[RT_GROUP_POSITIONS]);
    for (int i = 0; i < set->position_count; i++)
        if (!is_cache(at, set->positions[i]))
            split.sizes.sizes[split.axes[set->has_rows + i]] =
                sym_sub(set->positions[i].extent, skipped);
    return split;
}

static ir_node *joined(ir_node *factored, const split_shape *split)
{
    dg_shape sizes = subaxis_join(split);
    return ir_reshape(factored, &sizes);
}

/* `starts` has an index for each of the set's subaxes. */
static ir_node *part_from(level at, ir_node *factored, const ir_node *old, const label_set *set,
                          const sym *starts)
{
    split_shape part = level_split(at, old, set);
    ir_view_map mapping = ir_identity_map(part.sizes.rank);
    for (int i = 0; i < set->has_rows + set->position_count; i++)
        mapping.starts[part.axes[i]] = starts[i];
    return joined(ir_view(factored, &part.sizes, &mapping), &part);
}

ir_node *part_of_whole(level at, ir_node *value, const ir_node *old, const label_set *set)
{
    sym starts[MAX_SUBAXES] = {at.loop->symbols[RT_GROUP_FIRST_ROW]};
    for (int i = 0; i < set->position_count; i++)
        starts[set->has_rows + i] = first_position(at, set->positions[i]);
    split_shape whole = label_set_split(set, &old->shape);
    return part_from(at, ir_reshape(value, &whole.sizes), old, set, starts);
}

ir_node *part_of_row(level at, level from, ir_node *value, const ir_node *old, const label_set *set)
{
    const sym *row = at.loop->symbols;
    sym starts[MAX_SUBAXES] = {0};
    if (from.kind == LEVEL_GROUP && set->has_rows)
        starts[0] = sym_sub(row[RT_GROUP_FIRST_ROW], from.loop->symbols[RT_GROUP_FIRST_ROW]);
    if (from.kind == LEVEL_PACKED)
        starts[set->has_rows] = row[RT_GROUP_EARLIER_POSITIONS];
    split_shape stored = level_split(from, old, set);
    for (int i = labels_at(at.labels, old)->set.position_count; i < set->position_count; i++) {
        stored.sizes.sizes[stored.axes[set->has_rows + i]] = set->positions[i].extent;
        starts[set->has_rows + i] = first_position(at, set->positions[i]);
    }
    return part_from(at, ir_reshape(value, &stored.sizes), old, set, starts);
}

ir_node *with_all_positions(level at, ir_node *factored, const split_shape *split,
                            const label_set *set)
{
    sym before[DG_MAX_RANK] = {0};
    sym after[DG_MAX_RANK] = {0};
    for (int i = 0; i < set->position_count; i++) {
        int axis = split->axes[set->has_rows + i];
        before[axis] = first_position(at, set->positions[i]);
        after[axis] =
            sym_sub(sym_sub(set->positions[i].extent, split->sizes.sizes[axis]), before[axis]);
    }
    return ir_pad(factored, before, after, ir_int(factored->graph, factored->dtype, 0));
}

ir_node *with_axis_first(ir_node *factored, int axis)
{
    return axis < 0 ? ir_unsqueeze(factored, 0) : ir_move_axis(factored, axis, 0);
}

ir_node *with_axis_back(ir_node *result, int axis, split_shape split)
{
    ir_node *factored = axis < 0 ? ir_squeeze(result, 1) : ir_move_axis(result, 0, axis);
    split.sizes = factored->shape;
    return joined(factored, &split);
}

ir_node *picked_in_row(level at, const ir_node *old, const dg_shape *sizes, ir_node **operands)
{
    const label_set *source = &labels_at(at.labels, old->operands[0])->set;
    ir_node draft = *old;
    ir_view_map mapping = old->op == IR_VIEW ? *old->view : (ir_view_map){0};
    for (int i = 0; i < source->position_count; i++) {
        subaxis from = source->positions[i];
        subaxis unused;
        if (subaxis_forward(old, 0, from, &unused) != SUBAXIS_PICKED)
            continue;
        sym first = first_position(at, from);
        if (old->op == IR_VIEW)
            mapping.starts[from.axis] = sym_sub(mapping.starts[from.axis], first);
        else
            operands[1] = ir_binary(IR_SUB, operands[1], ir_sym(at.loop->body, first));
    }
    if (old->op == IR_VIEW)
        draft.view = &mapping;
    return subaxis_copy_resized(at.loop->body, &draft, sizes, operands);
}
