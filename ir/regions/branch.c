/* A region that runs one of two bodies. */
#include "base/integer.h"
#include "ir/regions/body.h"

/* A result's size after the branch: an expression that fits both arms, or else a new unbacked
 * symbol. */
static sym merged_size(ir_graph *graph, sym condition, ir_body *const bodies[2], const sym sizes[2])
{
    sym outside[2];
    bool is_known[2];
    for (int side = 0; side < 2; side++) {
        is_known[side] = body_size_outside(sizes[side], &outside[side]);
        /* Each arm simplifies sizes under its own assertions, so one arm's expression may fit
         * both. */
        sym_env *other = bodies[!side]->graph->env;
        if (is_known[side] && sym_prove(sym_eq(sym_to_nested(other, outside[side]), sizes[!side])))
            return outside[side];
    }
    sym_range yes = sym_range_of(sizes[0]);
    sym_range no = sym_range_of(sizes[1]);
    sym_range range = {int_max(int_min(yes.min, no.min), 0), int_max(yes.max, no.max)};
    sym size = sym_new_unbacked(graph->env, range);
    if (is_known[0] && is_known[1]) {
        sym_assume(sym_implies(condition, sym_eq(size, outside[0])));
        sym_assume(sym_or(condition, sym_eq(size, outside[1])));
    }
    return size;
}

static void expect_same_kinds(const ir_node_vec *yes, const ir_node_vec *no)
{
    bool agree = yes->count == no->count;
    for (int i = 0; agree && i < yes->count; i++)
        agree = yes->items[i]->dtype == no->items[i]->dtype &&
                yes->items[i]->shape.rank == no->items[i]->shape.rank;
    if (!agree)
        raise_error(DG_ERROR_UNSUPPORTED,
                    "a branch on data whose results differ in rank or dtype is not supported");
}

/* Requires that the arm that raised `failure` is never entered. */
static void rule_out(sym entered, const dg_error *failure)
{
    CATCH(frame)
        raise_again();
    frame.where = failure->where;
    SYM_REQUIRE(sym_not(entered), "the branch that fails must not be taken (%s)", failure->message);
}

ir_node **ir_branch(ir_graph *graph, sym condition, const ir_body_builder sides[2])
{
    ir_body *bodies[2];
    for (int side = 0; side < 2; side++) {
        sym entered = side == 0 ? condition : sym_not(condition);
        bodies[side] = body_new(graph, entered);
        const dg_error *failure = body_build(bodies[side], &sides[side]);
        if (failure) {
            rule_out(entered, failure);
            return NULL;
        }
    }
    expect_same_kinds(&bodies[0]->outputs, &bodies[1]->outputs);

    int count = bodies[0]->outputs.count;
    ir_region region = {
        .attributes = {.result_count = count, .else_operand = bodies[0]->captured.count}};
    ir_node_vec operands = {0};
    for (int side = 0; side < 2; side++) {
        body_finish(graph, bodies[side]);
        region.bodies[side] = bodies[side]->graph;
        for (int i = 0; i < bodies[side]->captured.count; i++)
            VEC_PUSH(scratch(), &operands, bodies[side]->captured.items[i]);
    }
    int first_symbol = sym_symbol_count(graph->env);
    ir_type *types = ARENA_ARRAY(scratch(), ir_type, count);
    map merged = {0}; /* Results that have the same sizes on each side get the same symbol. */
    for (int i = 0; i < count; i++) {
        const ir_node *yes = bodies[0]->outputs.items[i];
        types[i] = (ir_type){yes->dtype, yes->shape};
        for (int axis = 0; axis < yes->shape.rank; axis++) {
            sym sizes[] = {sym_simplify(yes->shape.sizes[axis]),
                           sym_simplify(bodies[1]->outputs.items[i]->shape.sizes[axis])};
            void **known = map_at(scratch(), &merged, sizes, sizeof sizes);
            sym *size = &types[i].shape.sizes[axis];
            *size = *known ? *(const sym *)*known : merged_size(graph, condition, bodies, sizes);
            *known = size;
        }
    }
    return region_add(graph, region, condition, &operands, types, first_symbol);
}
