/* Simplifies gathers whose index depends only on sizes. Models index with `arange` to take a view
 * of a mask, or one position of each row. If that stayed a gather with a flat index, later passes
 * could not tell the rows apart. */
#include "ir/axes.h"
#include "ir/elements.h"
#include "ir/facts/facts.h"
#include "ir/internal.h"

/* An index tensor whose element at i is start + the sum of i[a] * steps[a]. */
typedef struct affine_index {
    sym start;
    sym steps[DG_MAX_RANK];
} affine_index;

static bool find_affine(const ir_node *index, affine_index *out)
{
    if (index->origin > IR_FROM_SIZES)
        return false;
    sym at[DG_MAX_RANK] = {0};
    for (int axis = 0; axis < index->shape.rank; axis++)
        if (!node_is_broadcast_along(index, axis, axis + 1))
            at[axis] = sym_new_index(index->graph->env, "i", index->shape.sizes[axis]);
    *out = (affine_index){0};
    if (!ir_element(index, at, &(ir_element_rules){0}, &out->start))
        return false;
    for (int axis = 0; axis < index->shape.rank; axis++) {
        const sym_symbol *symbol = sym_as_symbol(at[axis]);
        if (symbol && !sym_split_linear(out->start, symbol, &out->steps[axis], &out->start))
            return false;
        for (int other = 0; other < index->shape.rank; other++)
            if (at[other].expr && sym_uses(out->steps[axis], sym_as_symbol(at[other])))
                return false;
    }
    return true;
}

/* The source as a view of another node, whose axis `merged` is the one gathered along. */
typedef struct gathered_table {
    ir_node *base;
    ir_view_map mapping;
    int merged;
} gathered_table;

static bool find_table(ir_node *source, int axis, gathered_table *out)
{
    *out = (gathered_table){source, ir_identity_map(source->shape.rank), axis};
    if (source->op != IR_VIEW)
        return true;
    *out = (gathered_table){source->operands[0], *source->view, source->view->axes[axis]};
    for (int other = 0; other < source->shape.rank; other++) {
        if (other != axis && sym_is(source->shape.sizes[other], 1))
            out->mapping.axes[other] = -1;
        if (other != axis && out->mapping.axes[other] == out->merged)
            return false;
    }
    return out->merged >= 0 && sym_is(out->mapping.steps[axis], 1) &&
           sym_is(out->mapping.starts[out->merged], 0);
}

/* The axis of the index whose size times its step is the size of the `merged` axis; or -1. */
static int find_outer_axis(const gathered_table *table, const dg_shape *sizes,
                           const affine_index *flat)
{
    for (int axis = 0; axis < sizes->rank; axis++)
        if (!sym_is(sizes->sizes[axis], 1) &&
            sym_same(sym_simplify(sym_mul(sizes->sizes[axis], flat->steps[axis])),
                     sym_simplify(table->base->shape.sizes[table->merged])))
            return axis;
    return -1;
}

/* Splits the table's `merged` axis into [outer, inner]. No axis of the view maps to either yet. */
static void split_table(gathered_table *table, int rank, int gathered, sym outer, sym inner)
{
    dg_shape sizes = {0};
    ir_view_map *mapping = &table->mapping;
    for (int axis = 0; axis < table->base->shape.rank; axis++) {
        if (axis == table->merged)
            shape_append(&sizes, outer);
        shape_append(&sizes, axis == table->merged ? inner : table->base->shape.sizes[axis]);
    }
    for (int axis = sizes.rank - 1; axis > table->merged; axis--)
        mapping->starts[axis] = mapping->starts[axis - 1];
    for (int axis = 0; axis < rank; axis++)
        mapping->axes[axis] += mapping->axes[axis] > table->merged;
    mapping->axes[gathered] = -1;
    table->base = ir_reshape(table->base, &sizes);
}

/* Maps the view's `axis` to the table's axis `along`. False if it is mapped already. */
static bool map_axis(ir_view_map *mapping, int axis, int along, sym step)
{
    if (sym_is(step, 0))
        return true;
    if (mapping->axes[axis] >= 0)
        return false;
    mapping->axes[axis] = along;
    mapping->steps[axis] = step;
    return true;
}

static bool is_in_range(interval values, sym limit)
{
    return sym_prove(sym_ge(values.min, sym_const(0))) && sym_prove(sym_lt(values.max, limit));
}

/* The gather as a view, for an affine index; or NULL. */
static ir_node *as_view(gathered_table table, const dg_shape *sizes, int gathered,
                        affine_index flat)
{
    int outer = find_outer_axis(&table, sizes, &flat);
    sym inner = outer < 0 ? table.base->shape.sizes[table.merged] : flat.steps[outer];
    split_table(&table, sizes->rank, gathered, outer < 0 ? sym_const(1) : sizes->sizes[outer],
                inner);
    interval within = interval_at(flat.start);
    table.mapping.starts[table.merged + 1] = flat.start;
    for (int axis = 0; axis < sizes->rank; axis++) {
        sym step = axis == outer ? sym_const(1) : flat.steps[axis];
        if (!map_axis(&table.mapping, axis, table.merged + (axis != outer), step) ||
            sym_range_of(step).min < 0)
            return NULL;
        if (axis != outer)
            within.max = sym_add(within.max, sym_mul(step, sym_offset(sizes->sizes[axis], -1)));
    }
    return is_in_range(within, inner) ? ir_view(table.base, sizes, &table.mapping) : NULL;
}

static ir_node *same_view_of(const ir_node *index, ir_node *term)
{
    return index->op == IR_VIEW ? ir_view(term, &index->shape, index->view) : term;
}

/* For an index of `row * length + position`, where only the position depends on data. */
static ir_node *as_gather_within_rows(gathered_table table, int gathered, const ir_node *starts,
                                      ir_node *positions)
{
    affine_index flat;
    dg_shape sizes = positions->shape;
    int outer = find_affine(starts, &flat) ? find_outer_axis(&table, &sizes, &flat) : -1;
    for (int axis = 0; outer >= 0 && axis < sizes.rank; axis++)
        if (axis != outer && !sym_is(flat.steps[axis], 0))
            return NULL;
    if (outer < 0 || !sym_is(flat.start, 0) ||
        !is_in_range(ir_bounds(positions), flat.steps[outer]))
        return NULL;
    split_table(&table, sizes.rank, gathered, sizes.sizes[outer], flat.steps[outer]);
    if (!map_axis(&table.mapping, outer, table.merged, sym_const(1)))
        return NULL;
    int axis = outer + 1;
    for (int later = sizes.rank; later > axis; later--) {
        table.mapping.axes[later] = table.mapping.axes[later - 1];
        table.mapping.steps[later] = table.mapping.steps[later - 1];
    }
    table.mapping.axes[axis] = table.merged + 1;
    table.mapping.steps[axis] = sym_const(1);
    positions = ir_unsqueeze(positions, axis);
    sizes = positions->shape;
    sizes.sizes[axis] = flat.steps[outer];
    return ir_squeeze(ir_gather(ir_view(table.base, &sizes, &table.mapping), positions, axis),
                      1U << axis);
}

/* The gather as a view, if all elements of the index are the same position; or NULL. */
static ir_node *as_single_position_view(ir_node *source, const ir_node *index, int axis)
{
    affine_index flat;
    if (!node_is_broadcast_along(index, 0, index->shape.rank) || !find_affine(index, &flat) ||
        !is_in_range(interval_at(flat.start), source->shape.sizes[axis]))
        return NULL;
    ir_view_map mapping = ir_identity_map(index->shape.rank);
    mapping.axes[axis] = -1;
    mapping.starts[axis] = flat.start;
    return ir_view(source, &index->shape, &mapping);
}

ir_node *gather_simplified(ir_node *source, ir_node *index, int axis)
{
    if (source->origin <= IR_FROM_SIZES || index->shape.rank + 1 >= DG_MAX_RANK)
        return NULL;
    ir_node *simplified = as_single_position_view(source, index, axis);
    gathered_table table;
    if (simplified || !find_table(source, axis, &table) || table.base->shape.rank == DG_MAX_RANK)
        return simplified;
    affine_index flat;
    if (find_affine(index, &flat))
        return as_view(table, &index->shape, axis, flat);
    const ir_node *sum = index->op == IR_VIEW ? index->operands[0] : index;
    for (int i = 0; sum->op == IR_ADD && table.base->op == IR_RESHAPE && i < 2 && !simplified; i++)
        if (sum->operands[i]->origin <= IR_FROM_SIZES)
            simplified = as_gather_within_rows(table, axis, same_view_of(index, sum->operands[i]),
                                               same_view_of(index, sum->operands[1 - i]));
    return simplified;
}
