#include "codegen/fusion/position.h"

sym position_new_index(sym_env *env, const char *name, sym extent)
{
    return sym_is(extent, 1) ? sym_const(0) : sym_borrow_index(env, name, extent);
}

position position_of_any(sym_env *env, const dg_shape *sizes)
{
    position pos = {0};
    for (int axis = 0; axis < sizes->rank; axis++)
        pos.at[axis] = position_new_index(env, "axis", sizes->sizes[axis]);
    return pos;
}

bool position_take_step(sym *sum, sym index, sym *step)
{
    return sym_is_const(index) || sym_split_linear(*sum, sym_as_symbol(index), step, sum);
}

bool position_take_unit_step(sym *sum, sym index)
{
    sym rest = *sum;
    sym step = sym_const(0);
    if (!position_take_step(&rest, index, &step) || !sym_is(step, 1))
        return false;
    *sum = rest;
    return true;
}

position position_substitute(position pos, sym index, sym value)
{
    for (int axis = 0; axis < DG_MAX_RANK && !sym_is_const(index); axis++)
        pos.at[axis] = sym_substitute(pos.at[axis], sym_as_symbol(index), value);
    return pos;
}

sym position_flatten(const position *pos, const dg_shape *sizes, int first, int end)
{
    sym offset = sym_const(0);
    for (int axis = first; axis < end; axis++)
        if (!sym_is(sizes->sizes[axis], 1))
            offset = sym_simplify(sym_add(sym_mul(offset, sizes->sizes[axis]), pos->at[axis]));
    return offset;
}

void position_unflatten(position *pos, const dg_shape *sizes, int first, int end, sym offset)
{
    for (int axis = end - 1; axis >= first; axis--) {
        if (sym_is(sizes->sizes[axis], 1)) {
            pos->at[axis] = sym_const(0);
        } else if (shape_previous_axis(sizes, axis) < first) {
            pos->at[axis] = offset;
        } else {
            pos->at[axis] = sym_mod_positive(offset, sizes->sizes[axis]);
            offset = sym_div_positive(offset, sizes->sizes[axis]);
        }
    }
}

/* Works on the smallest groups of axes that match, so that the other indices stay simple. */
position position_reshape(const position *pos, const dg_shape *from, const dg_shape *to)
{
    position result = {0};
    int from_first = 0;
    int to_first = 0;
    for (int from_end = 1; from_end <= from->rank; from_end++) {
        int to_end =
            from_end == from->rank ? to->rank : shape_split(to, shape_product(from, 0, from_end));
        if (to_end < to_first)
            continue;
        position_unflatten(&result, to, to_first, to_end,
                           position_flatten(pos, from, from_first, from_end));
        from_first = from_end;
        to_first = to_end;
    }
    return result;
}

position position_through(const ir_view_map *mapping, int rank, int source_rank,
                          const position *pos)
{
    position result = {0};
    for (int axis = 0; axis < source_rank; axis++)
        result.at[axis] = sym_simplify(mapping->starts[axis]);
    for (int axis = 0; axis < rank; axis++) {
        if (mapping->axes[axis] < 0)
            continue;
        sym *index = &result.at[mapping->axes[axis]];
        *index = sym_add(*index, sym_mul(pos->at[axis], sym_simplify(mapping->steps[axis])));
    }
    return result;
}

bool fused_divides_indices(const fused_node *node)
{
    if (node->op != IR_RESHAPE)
        return false;
    const dg_shape *source = &node->operands[0]->shape;
    for (int axis = 1; axis < source->rank; axis++)
        if (shape_split(&node->shape, shape_product(source, 0, axis)) < 0)
            return true;
    return false;
}

position position_in_source(const fused_node *view, const position *pos)
{
    const dg_shape *source = &view->operands[0]->shape;
    if (view->op == IR_RESHAPE)
        return position_reshape(pos, &view->shape, source);
    return position_through(view->ir->view, view->shape.rank, source->rank, pos);
}

const fused_node *position_follow(const fused_node *node, position *pos)
{
    for (; fused_is_inline_view(node); node = node->operands[0])
        *pos = position_in_source(node, pos);
    return node;
}
