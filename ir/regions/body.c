#include "ir/regions/body.h"

#include "ir/elements.h"

/* In a deeper chain of constants, the value is passed as an input instead of being copied. */
#define MAX_COPY_DEPTH 64

ir_body *body_new(const ir_graph *outer, sym entered)
{
    arena *owner = outer->arena;
    ir_body *body = ARENA_NEW(owner, ir_body);
    body->graph = ir_graph_new(owner, sym_env_nested(owner, outer->env, entered), outer->folds);
    body->graph->is_body = true;
    return body;
}

static ir_node *import_node(ir_body *body, ir_node *outer, int depth);

static ir_node *copy_constants(ir_body *body, const ir_node *outer, int depth)
{
    if (outer->op == IR_CONSTANT)
        return ir_constant(body->graph, outer->dtype, &outer->shape, outer->constant.data,
                           outer->constant.buffer);
    ir_node draft = *outer;
    draft.operands = ARENA_ARRAY(scratch(), ir_node *, outer->operand_count);
    for (int i = 0; i < outer->operand_count; i++)
        draft.operands[i] = import_node(body, outer->operands[i], depth + 1);
    return graph_add(body->graph, &draft);
}

/* NULL unless `outer` is a short list of size expressions. */
static ir_node *copy_sizes(const ir_body *body, const ir_node *outer)
{
    if (outer->origin != IR_FROM_SIZES || !shape_is_small(&outer->shape))
        return NULL;
    const sym *elements = ir_elements(outer, &(ir_element_rules){0});
    if (!elements)
        return NULL;
    int64_t count = shape_numel(&outer->shape).value;
    sym *inner = ARENA_ARRAY(scratch(), sym, count);
    for (int64_t i = 0; i < count; i++)
        inner[i] = sym_to_nested(body->graph->env, elements[i]);
    return ir_cast(ir_ints(body->graph, &outer->shape, inner), outer->dtype);
}

static ir_node *capture(ir_body *body, ir_node *outer)
{
    dg_shape sizes = outer->shape;
    for (int axis = 0; axis < sizes.rank; axis++)
        sizes.sizes[axis] = sym_to_nested(body->graph->env, sizes.sizes[axis]);
    VEC_PUSH(body->graph->arena, &body->captured, outer);
    return ir_input(body->graph, outer->dtype, &sizes);
}

static ir_node *import_node(ir_body *body, ir_node *outer, int depth)
{
    arena *owner = body->graph->arena;
    ir_node *inner = *map_at_pointer(owner, &body->imported, outer);
    if (inner)
        return inner;
    inner = outer->origin == IR_FROM_CONSTANTS && depth < MAX_COPY_DEPTH
                ? copy_constants(body, outer, depth)
                : copy_sizes(body, outer);
    if (!inner)
        inner = capture(body, outer);
    *map_at_pointer(owner, &body->imported, outer) = inner;
    return inner;
}

ir_node *ir_body_import(ir_body *body, ir_node *outer)
{
    return import_node(body, outer, 0);
}

const dg_error *body_build(ir_body *body, const ir_body_builder *builder)
{
    CATCH(frame) {
        if (error_status() != DG_ERROR_SHAPE)
            raise_again();
        const dg_error *failure = error_keep(body->graph->arena, dg_last_error());
        /* The body is known to fail only where its guards hold. */
        sym_hoist_guards(body->graph->env);
        return failure;
    }
    builder->build(builder->context, body);
    return NULL;
}

void body_finish(ir_graph *outer, ir_body *body)
{
    ir_graph *graph = body->graph;
    ir_graph_finish(graph, body->outputs.items, body->outputs.count);
    sym_hoist_guards(graph->env);
    for (int i = 0; i < graph->custom_ops.count; i++)
        VEC_PUSH(outer->arena, &outer->custom_ops, graph->custom_ops.items[i]);
}

bool body_size_outside(sym size, sym *out)
{
    if (!sym_to_outer(sym_simplify(size), NULL, sym_const(0), out))
        return false;
    if (!sym_prove(sym_ge(*out, sym_const(0))))
        *out = sym_max(*out, sym_const(0));
    return true;
}

ir_node **region_add(ir_graph *graph, ir_region region, sym control, const ir_node_vec *operands,
                     const ir_type *types, int first_symbol)
{
    arena *owner = graph->arena;
    region.attributes.where = arena_strdup(owner, current_where());
    region.attributes.operand_count = operands->count;
    VEC_PUSH(owner, &region.integers, control);
    const sym_symbol_vec *parameters = &region.bodies[0]->parameters;
    for (int i = 0; i < parameters->count && parameters->items[i]->outer; i++)
        VEC_PUSH(owner, &region.integers, parameters->items[i]->outer->self);
    ir_node draft = {.op = IR_REGION, .dtype = DG_BOOL, .shape.rank = 1};
    draft.operands = operands->items;
    draft.operand_count = operands->count;
    draft.region = ARENA_COPY(owner, ir_region, &region, 1);
    return ir_add_results(graph_add(graph, &draft), types, region.attributes.result_count,
                          first_symbol);
}
