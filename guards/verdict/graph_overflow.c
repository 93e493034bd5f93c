#include "guards/verdict/graph_overflow.h"

#include "base/error.h"

static bool is_bounded(sym a)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), a, &symbols);
    for (int i = 0; i < symbols.count; i++) {
        sym_range range = sym_range_of(symbols.items[i]->self);
        if (symbols.items[i]->role != SYM_BACKED || range.max == INT64_MAX ||
            range.min == INT64_MIN)
            return false;
    }
    return true;
}

/* `seen` holds the expressions that were checked already. */
static bool may_overflow(map *seen, sym a)
{
    if (!a.expr || map_get_pointer(seen, a.expr))
        return false;
    *map_at_pointer(scratch(), seen, a.expr) = seen;
    return is_bounded(a) && !sym_prove(sym_fits(a));
}

static void expect_all_fit(map *seen, const sym *values, int count, const char *where)
{
    for (int i = 0; i < count; i++) {
        if (may_overflow(seen, values[i]))
            raise_at(where, DG_ERROR_OVERFLOW,
                     "at the largest declared sizes, computing %s overflows 64 bits; declare "
                     "smaller bounds",
                     sym_text(values[i]));
    }
}

static void expect_checks_fit(map *seen, const ir_check_vec *checks)
{
    for (int i = 0; i < checks->count; i++)
        expect_all_fit(seen, &checks->items[i].condition, 1, checks->items[i].where);
}

/* An axis of size 0 counts as 1, as it does in strides. */
static void expect_bytes_fit(map *seen, const ir_node *node)
{
    sym bytes = sym_const((int64_t)dg_dtype_size(node->dtype));
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (!sym_is(node->shape.sizes[axis], 0))
            bytes = sym_mul(bytes, node->shape.sizes[axis]);
    }
    /* sym_fits gives each term an equal share of 64 bits, so it can reject a sum that fits. */
    if (may_overflow(seen, bytes) && sym_upper_bound(bytes) == INT64_MAX)
        raise_at(node->where, DG_ERROR_OVERFLOW,
                 "at the largest declared sizes, the bytes of a %s tensor of sizes %s overflow "
                 "64 bits; declare smaller bounds",
                 dg_dtype_name(node->dtype), shape_text(&node->shape));
}

static void expect_node_fits(map *seen, const ir_node *node)
{
    int rank = node->shape.rank;
    expect_bytes_fit(seen, node);
    expect_all_fit(seen, node->shape.sizes, rank, node->where);
    switch (node->op) {
    case IR_INTS:
        expect_all_fit(seen, node->ints, (int)shape_numel(&node->shape).value, node->where);
        break;
    case IR_VIEW:
        expect_all_fit(seen, node->view->starts, node->operands[0]->shape.rank, node->where);
        expect_all_fit(seen, node->view->steps, rank, node->where);
        break;
    case IR_PAD:
        expect_all_fit(seen, node->pad_before, rank, node->where);
        break;
    case IR_CHECK_INDEX:
        expect_all_fit(seen, &node->check.limit, 1, node->where);
        break;
    case IR_BIND:
        expect_checks_fit(seen, &node->bind.assertions);
        break;
    case IR_CALL:
        expect_all_fit(seen, node->call->integers.items, node->call->integers.count, node->where);
        break;
    case IR_REGION:
        expect_all_fit(seen, node->region->integers.items, node->region->integers.count,
                       node->where);
        for (int i = 0; i < rt_control_body_count(&node->region->attributes); i++)
            graph_expect_no_overflow(node->region->bodies[i]);
        break;
    default:
        break;
    }
}

void graph_expect_no_overflow(const ir_graph *graph)
{
    CATCH(frame)
        raise_again();
    map seen = {0};
    for (int id = 0; id < graph->nodes.count; id++)
        expect_node_fits(&seen, graph->nodes.items[id]);
    const sym_predicate_vec *predicates = sym_predicates(graph->env);
    for (int i = 0; i < predicates->count; i++)
        expect_all_fit(&seen, &predicates->items[i].condition, 1, predicates->items[i].where);
}
