#include "frontend/autograd/backward.h"

#include <stdlib.h>

#include <dimguard/ops.h>

#include "base/error.h"
#include "frontend/autograd/derivatives.h"
#include "frontend/tensor/modes.h"
#include "frontend/tensor/scope.h"
#include "frontend/tensor/storage.h"
#include "frontend/trace/dependencies.h"
#include "frontend/trace/trace.h"

/* An autograd node's state in one backward pass. */
typedef struct visit {
    grad_node *node;
    bool is_target; /* The caller wants the gradient that reaches this node. */
    bool leads_to_target;
    dg_tensor **grads; /* The gradient summed so far for each of the node's results. */
    int64_t device;
} visit;

typedef struct pass {
    arena *owner; /* Keeps the gradients of the targets. */
    map by_node;
    VEC(visit *) visits; /* Oldest first, once `collect_nodes` has sorted them. */
} pass;

static visit *visit_of(const pass *walk, const grad_node *node)
{
    return node ? map_get_pointer(&walk->by_node, node) : NULL;
}

static void add_visit(pass *walk, grad_node *node)
{
    if (!node || visit_of(walk, node))
        return;
    visit *added = ARENA_NEW(walk->owner, visit);
    *added = (visit){node, .grads = ARENA_ARRAY(walk->owner, dg_tensor *, node->result_count)};
    *map_at_pointer(walk->owner, &walk->by_node, node) = added;
    VEC_PUSH(walk->owner, &walk->visits, added);
}

static int by_sequence(const void *a, const void *b)
{
    int64_t first = (*(visit *const *)a)->node->sequence;
    int64_t second = (*(visit *const *)b)->node->sequence;
    return (first > second) - (first < second);
}

static pass collect_nodes(dg_tensors outputs)
{
    pass walk = {.owner = scratch()};
    for (int i = 0; i < outputs.count; i++)
        add_visit(&walk, history_edge(outputs.items[i]).node);
    for (int i = 0; i < walk.visits.count; i++) {
        const grad_node *node = walk.visits.items[i]->node;
        for (int k = 0; k < node->edge_count; k++)
            add_visit(&walk, node->edges[k].node);
    }
    if (walk.visits.count > 0)
        qsort((void *)walk.visits.items, (size_t)walk.visits.count, sizeof(visit *), by_sequence);
    return walk;
}

static bool is_needed(const pass *walk, grad_edge edge)
{
    const visit *next = visit_of(walk, edge.node);
    return next && (next->is_target || next->leads_to_target);
}

static void accumulate_gradient(const pass *walk, grad_edge edge, dg_tensor *grad)
{
    if (!grad || !is_needed(walk, edge))
        return;
    dg_tensor **total = &visit_of(walk, edge.node)->grads[edge.result];
    visit_of(walk, edge.node)->device = edge.device;
    grad = dg_dtype_of(grad) == edge.dtype ? grad : dg_to(grad, edge.dtype);
    *total = *total ? dg_add(*total, grad) : grad;
    tensor_expect_valid(*total);
}

static void backpropagate_node(const pass *walk, const visit *current)
{
    const grad_node *node = current->node;
    CATCH(frame)
        raise_again();
    frame.where = node->where;
    bool has_any = false;
    for (int i = 0; i < node->result_count; i++)
        has_any = has_any || current->grads[i];
    if (!has_any || !current->leads_to_target)
        return;
    bool *is_wanted = ARENA_ARRAY(scratch(), bool, node->edge_count);
    for (int i = 0; i < node->edge_count; i++)
        is_wanted[i] = is_needed(walk, node->edges[i]);
    grad_step step = {current->grads, is_wanted,
                      ARENA_ARRAY(scratch(), dg_tensor *, node->edge_count)};
    grad_node_differentiate(node, &step);
    for (int i = 0; i < node->edge_count; i++)
        accumulate_gradient(walk, node->edges[i], step.edges[i]);
}

/* A gradient may be a seed, or a view that repeats elements, so the caller gets a copy. */
static void keep_target_gradients(const pass *walk, const visit *target)
{
    for (int i = 0; i < target->node->result_count; i++) {
        dg_tensor **grad = &target->grads[i];
        if (*grad) {
            *grad = dg_clone(*grad);
            tensor_expect_valid(*grad);
            if ((*grad)->value)
                (*grad)->storage->device = target->device;
            tensor_defer(walk->owner, tensor_retain(*grad));
        }
    }
}

static void run_pass(const pass *walk, dg_tensors outputs, dg_tensor *const *seeds)
{
    CATCH(frame)
        raise_again();
    for (int i = 0; i < walk->visits.count; i++) {
        visit *state = walk->visits.items[i];
        for (int k = 0; k < state->node->edge_count; k++)
            state->leads_to_target |= is_needed(walk, state->node->edges[k]);
    }
    scope *pass_scope = scope_begin_callback();
    arena_defer(scratch(), scope_end_through, pass_scope);
    modes_set_scoped(
        (modes){.no_grad = true, .cross_checks = modes_now().cross_checks, .in_op = true});
    for (int i = 0; i < outputs.count; i++)
        accumulate_gradient(walk, history_edge(outputs.items[i]), seeds[i]);
    for (int i = walk->visits.count - 1; i >= 0; i--) {
        backpropagate_node(walk, walk->visits.items[i]);
        if (walk->visits.items[i]->is_target)
            keep_target_gradients(walk, walk->visits.items[i]);
    }
    if (scope_first_error(pass_scope))
        raise_described(scope_first_error(pass_scope));
}

static void find_gradients(pass *walk, dg_tensors outputs, dg_tensor *const *seeds,
                           dg_tensors inputs, dg_tensor **grads)
{
    for (int i = 0; i < inputs.count; i++) {
        visit *target = visit_of(walk, history_edge(inputs.items[i]).node);
        if (target)
            target->is_target = true;
    }
    run_pass(walk, outputs, seeds);
    for (int i = 0; i < inputs.count; i++) {
        grad_edge edge = history_edge(inputs.items[i]);
        const visit *target = visit_of(walk, edge.node);
        dg_tensor *grad = target ? target->grads[edge.result] : NULL;
        grads[i] = grad ? scope_adopt(tensor_retain(grad)) : NULL;
    }
}

void backward_to_inputs(dg_tensors outputs, dg_tensor *const *seeds, dg_tensors inputs,
                        dg_tensor **grads)
{
    pass walk = collect_nodes(outputs);
    find_gradients(&walk, outputs, seeds, inputs, grads);
}

static dg_tensor *admit_tracked(dg_tensor *tensor, const char *role)
{
    tensor = trace_admit(tensor);
    if (!history_edge(tensor).node)
        raise_error(DG_ERROR_NO_GRADIENT,
                    "%s has no gradient; call dg_set_requires_grad on the leaves, and compute with "
                    "grad on and outside inference mode",
                    role);
    return tensor;
}

static dg_tensor *seed_for(dg_tensor *output, dg_tensor *seed)
{
    if (!seed) {
        SYM_REQUIRE(sym_eq(shape_numel(&output->shape), sym_const(1)),
                    "without a seed the output must have one element, and it has the sizes %s",
                    shape_text(&output->shape));
        seed = dg_ones(sizes_of(output), output->dtype);
    }
    seed = trace_admit(seed);
    require_sizes(seed, sizes_of(output), "the seed");
    return seed;
}

/* Rejects a non-leaf tensor from before the trace. Eager mode would follow its history, perhaps to
 * one of the inputs, and a trace cannot. */
static void expect_no_external_history(const pass *walk, dg_tensors inputs)
{
    for (int i = 0; i < walk->visits.count; i++) {
        const grad_node *node = walk->visits.items[i]->node;
        for (int k = 0; node->is_external && !node->is_leaf && k < inputs.count; k++) {
            const grad_node *wanted = history_edge(inputs.items[k]).node;
            if (wanted->is_external && wanted != node)
                raise_error(DG_ERROR_UNSUPPORTED,
                            "the gradient may pass through ops that ran before this trace; detach "
                            "the tensor that they made, or run them inside");
        }
    }
}

static dg_tensor *zeros_like(const dg_tensor *tensor)
{
    dg_tensor *zeros = dg_zeros(sizes_of(tensor), tensor->dtype);
    if (zeros->value)
        zeros->storage->device = tensor->storage->device;
    return zeros;
}

dg_tensors dg_gradients_at(const char *where, dg_tensor *output, dg_tensor *seed, dg_tensors inputs)
{
    CATCH(frame)
        return tensors_poison(inputs.count);
    frame.where = where;
    if (inputs.count < 1 || !inputs.items)
        raise_error(DG_ERROR_ARGUMENT, "dg_gradients needs at least one input");
    dg_tensor *root = admit_tracked(output, "the output");
    trace_note_backward();
    dg_tensor **targets = ARENA_ARRAY(scratch(), dg_tensor *, inputs.count);
    for (int i = 0; i < inputs.count; i++)
        targets[i] = admit_tracked(inputs.items[i], arena_format(scratch(), "input %d", i));
    dg_tensor *start = seed_for(root, seed);
    pass walk = collect_nodes((dg_tensors){1, &root});
    expect_no_external_history(&walk, (dg_tensors){inputs.count, targets});
    dg_tensor **grads = ARENA_ARRAY(scope_arena(), dg_tensor *, inputs.count);
    find_gradients(&walk, (dg_tensors){1, &root}, &start, (dg_tensors){inputs.count, targets},
                   grads);
    for (int i = 0; i < inputs.count; i++)
        grads[i] = grads[i] ? grads[i] : zeros_like(targets[i]);
    return (dg_tensors){inputs.count, grads};
}

/* Computes all the sums before it stores any, so that a failure changes no leaf's gradient. */
static void add_to_leaves(const pass *walk)
{
    modes_set_scoped((modes){.no_grad = true, .in_op = true});
    for (int i = 0; i < walk->visits.count; i++) {
        const visit *state = walk->visits.items[i];
        if (state->is_target && state->grads[0] && state->node->grad) {
            state->grads[0] = dg_add(state->node->grad, state->grads[0]);
            tensor_expect_valid(state->grads[0]);
        }
    }
    for (int i = 0; i < walk->visits.count; i++) {
        const visit *state = walk->visits.items[i];
        if (state->is_target && state->grads[0] && state->node->grad)
            tensor_write(state->node->grad, state->grads[0]);
        else if (state->is_target && state->grads[0])
            state->node->grad = tensor_retain(state->grads[0]);
    }
}

dg_status dg_backward_at(const char *where, dg_tensor *output, dg_tensor *seed)
{
    CATCH(frame)
        return scope_note_error();
    frame.where = where;
    dg_tensor *root = admit_tracked(output, "the output");
    trace_note_backward();
    dg_tensor *start = seed_for(root, seed);
    pass walk = collect_nodes((dg_tensors){1, &root});
    for (int i = 0; i < walk.visits.count; i++) {
        visit *state = walk.visits.items[i];
        state->is_target = state->node->is_leaf;
        if (state->node->is_external && trace_is_compiling())
            raise_error(DG_ERROR_UNSUPPORTED,
                        "a compiled function cannot add to the dg_grad of an input or a captured "
                        "tensor; use dg_gradients, which returns the gradients");
    }
    run_pass(&walk, (dg_tensors){1, &root}, &start);
    add_to_leaves(&walk);
    return DG_OK;
}
