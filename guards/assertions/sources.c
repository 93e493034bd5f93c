/* Walks back from a checked value, into and out of regions. */
#include "guards/assertions/sources.h"

#include <math.h>

#include "ir/fold.h"
#include "ir/internal.h"

#define MAX_COMPARED 6 /* The most constants that `compared` holds. */
/* Deeper walks do without the cache, so that the stack stays small. */
#define MAX_NESTED_WALKS 200

/* A graph, and the region that it is a body of. */
typedef struct graph_scope {
    const ir_graph *graph;
    const ir_node *region;
    int body;
} graph_scope;

/* A node to follow, and how its value reaches the checked value. See assertion_sources for
 * `is_summed` and `is_inverted`. */
typedef struct visit {
    const ir_node *node;
    input_role role;
    bool is_summed;
    bool is_inverted;
    bool is_subtracted; /* Negated between the checked value and the first sum. */
    bool may_reverse;   /* An op between those two, such as Abs, is not monotonic. */
} visit;

struct source_cache {
    const ir_graph *graph;
    bool *is_index; /* By node id: an index check reads it. */
    map walks;      /* The finished walk from each visit to an index. */
    int depth;      /* Of nested walks. */
};

typedef struct walk {
    source_cache *cache; /* May be NULL. */
    assertion_sources sources;
    map scopes; /* By environment. */
    map seen;
    VEC(visit) worklist;
    /* By input: the checked value rises, or falls, as the sum of that input does. */
    bool *adds_sum;
    bool *subtracts_sum;
} walk;

static void follow_size(walk *w, sym size, input_role role, bool scales);

static bool is_new(walk *w, const void *visited, int detail)
{
    uintptr_t key[] = {(uintptr_t)visited, (uintptr_t)detail};
    return map_add(scratch(), &w->seen, key, sizeof key);
}

static int visit_key(visit at)
{
    return 16 * (int)at.role + 8 * at.may_reverse + 4 * at.is_subtracted + 2 * at.is_summed +
           at.is_inverted;
}

static void enqueue_visit(walk *w, visit next)
{
    if (next.node->origin != IR_FROM_CONSTANTS && is_new(w, next.node, visit_key(next)))
        VEC_PUSH(scratch(), &w->worklist, next);
}

static void enqueue(walk *w, const ir_node *node, input_role role)
{
    enqueue_visit(w, (visit){node, role, .is_summed = role == ROLE_SUMMED});
}

static const ir_graph *enter_graph(walk *w, const ir_graph *graph, const ir_node *region, int body)
{
    void **slot = map_at_pointer(scratch(), &w->scopes, graph->env);
    if (!*slot)
        *slot = ARENA_COPY(scratch(), graph_scope, &((graph_scope){graph, region, body}), 1);
    return graph;
}

static const ir_graph *enter_body(walk *w, const ir_node *region, int body)
{
    return enter_graph(w, region->region->bodies[body], region, body);
}

/* The role of an operand that selects a value without contributing to it. */
static input_role selector_role(input_role role)
{
    if (role == ROLE_SUMMED || role == ROLE_COUNTED)
        return ROLE_COUNTED;
    return role == ROLE_BRANCH_CONDITION ? role : ROLE_DECIDES;
}

/* Follows a branch's condition, or what decides a loop's trip count. */
static void follow_control(walk *w, const ir_node *region, input_role role)
{
    const rt_control *attributes = &region->region->attributes;
    follow_size(w, region->region->integers.items[0],
                attributes->is_loop ? role : selector_role(role), true);
    if (attributes->may_stop)
        enqueue(w, enter_body(w, region, 0)->outputs.items[attributes->result_count],
                selector_role(role));
}

static void follow_shape(walk *w, const dg_shape *sizes, input_role role, bool scales)
{
    for (int axis = 0; axis < sizes->rank; axis++)
        follow_size(w, sizes->sizes[axis], role, scales);
}

/* Follows the sizes of a region's results, and of a loop's state in any iteration. */
static void follow_region_sizes(walk *w, const ir_node *region, input_role role)
{
    const rt_control *attributes = &region->region->attributes;
    follow_control(w, region, role);
    for (int i = 0; i < attributes->result_count; i++) {
        if (attributes->is_loop)
            follow_shape(w, &region->operands[i]->shape, role, true);
        for (int body = 0; body < rt_control_body_count(attributes); body++)
            follow_shape(w, &enter_body(w, region, body)->outputs.items[i]->shape, role, true);
    }
}

static void follow_symbol(walk *w, const sym_symbol *symbol, input_role role)
{
    const graph_scope *scope = map_get_pointer(&w->scopes, symbol->self.expr->env);
    if (symbol->is_known_on_entry) {
        follow_control(w, scope->region, role);
        if (scope->region->region->attributes.varying_count > 0)
            follow_region_sizes(w, scope->region, role);
        return;
    }
    const ir_node *value = graph_binder(scope->graph, symbol)->operands[0];
    if (value->op == IR_REGION)
        follow_region_sizes(w, value, role);
    else
        enqueue(w, value, role);
}

/* With `scales`, the size contributes to the checked value. Otherwise it only sizes a tensor on the
 * way. */
static void follow_size(walk *w, sym size, input_role role, bool scales)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), size, &symbols);
    for (int i = 0; i < symbols.count; i++) {
        const sym_symbol *symbol = sym_outermost(symbols.items[i]);
        if (symbol->role == SYM_BACKED) {
            sym_collect(scratch(), symbol->self, &w->sources.dims);
            if (scales && role != ROLE_BRANCH_CONDITION)
                sym_collect(scratch(), symbol->self, &w->sources.scaling);
        } else if (is_new(w, symbol, 2 * (int)role + scales)) {
            follow_symbol(w, symbol, scales ? role : selector_role(role));
        }
    }
}

static void follow_input(walk *w, visit at)
{
    const ir_node *input = at.node;
    input_role role = at.role;
    const graph_scope *scope = map_get_pointer(&w->scopes, input->graph->env);
    if (!scope->region) {
        input_role *known = &w->sources.roles[input->input];
        *known = role > *known ? role : *known;
        w->sources.is_summed[input->input] |= at.is_summed;
        w->sources.is_inverted[input->input] |= at.is_inverted;
        if (role == ROLE_SUMMED)
            (at.is_subtracted && !at.may_reverse ? w->subtracts_sum : w->adds_sum)[input->input] =
                true;
        w->sources.has_data |= role != ROLE_BRANCH_CONDITION;
        return;
    }
    const rt_control *attributes = &scope->region->region->attributes;
    int operand = rt_control_first_operand(attributes, scope->body) + input->input;
    at.node = scope->region->operands[operand];
    enqueue_visit(w, at);
    if (attributes->is_loop && operand < attributes->result_count) {
        /* A value added to the state in each iteration is summed. */
        enqueue(w, scope->graph->outputs.items[operand], role == ROLE_ADDED ? ROLE_SUMMED : role);
        follow_control(w, scope->region, role);
    }
}

static void follow_result(walk *w, const ir_node *result, input_role role)
{
    const ir_node *producer = result->operands[0];
    if (producer->op != IR_REGION) {
        enqueue(w, producer, role);
        return;
    }
    follow_control(w, producer, role);
    const rt_control *attributes = &producer->region->attributes;
    if (attributes->is_loop)
        enqueue(w, producer->operands[result->result], role);
    for (int body = 0; body < rt_control_body_count(attributes); body++)
        enqueue(w, enter_body(w, producer, body)->outputs.items[result->result], role);
}

static void add_compared(assertion_sources *sources, int64_t value)
{
    for (int i = 0; i < sources->compared.count; i++) {
        if (sources->compared.items[i] == value)
            return;
    }
    if (sources->compared.count < MAX_COMPARED)
        VEC_PUSH(scratch(), &sources->compared, value);
}

static const ir_node *without_views_and_casts(const ir_node *node)
{
    while (node->op == IR_VIEW || node->op == IR_RESHAPE || node->op == IR_CAST)
        node = node->operands[0];
    return node;
}

/* The value of a broadcast scalar constant, or NaN. */
static double constant_of(const ir_node *node)
{
    node = without_views_and_casts(node);
    return node->op == IR_CONSTANT && sym_is(shape_numel(&node->shape), 1)
               ? element_load_float(node->dtype, node->constant.data)
               : NAN;
}

static void note_compared(walk *w, const ir_node *operand)
{
    double value = constant_of(operand);
    if (fabs(value) < INT32_MAX)
        add_compared(&w->sources, (int64_t)value);
}

/* Whether the node's operands have ROLE_BLENDED at most. */
static bool blends(const ir_node *node)
{
    bool has_weights = node->op == IR_MATMUL && node->operands[1]->origin == IR_FROM_CONSTANTS;
    bool is_broadcast_scalar =
        node->op == IR_VIEW && sym_is(shape_numel(&node->operands[0]->shape), 1);
    return dtype_is_float(node->dtype) &&
           (has_weights || is_broadcast_scalar || node->op == IR_CONVOLUTION ||
            (node->op == IR_DIV && isnan(constant_of(node->operands[1]))) ||
            (node->op >= IR_SQRT && node->op <= IR_ERF));
}

/* Whether the node multiplies that operand by a non-scalar that depends on no input data, such as
 * positions. */
static bool multiplies_positions(const ir_node *node, int index)
{
    const ir_node *other =
        node->op == IR_MUL ? without_views_and_casts(node->operands[!index]) : NULL;
    return other && other->origin <= IR_FROM_SIZES && !sym_is(shape_numel(&other->shape), 1);
}

static bool negates(const ir_node *node, int index)
{
    return node->op == IR_NEG || (node->op == IR_SUB && index == 1) ||
           (node->op == IR_MUL && constant_of(node->operands[!index]) < 0);
}

static bool is_plainly_nonnegative(const ir_node *node)
{
    node = without_views_and_casts(node);
    if (node->op == IR_INTS && sym_is(shape_numel(&node->shape), 1))
        return sym_range_of(node->ints[0]).min >= 0;
    return constant_of(node) >= 0;
}

/* Whether the node may be non-monotonic in the operand, or move against the direction that
 * `negates` gives. */
static bool may_reverse(const ir_node *node, int index)
{
    switch (node->op) {
    case IR_MUL:
        return !negates(node, index) && !is_plainly_nonnegative(node->operands[!index]);
    case IR_DIV:
    case IR_FLOOR_DIV:
        return index == 1 || !is_plainly_nonnegative(node->operands[1]);
    case IR_ABS:
    case IR_NOT:
    case IR_REM:
    case IR_FLOOR_MOD:
    case IR_POW:
    case IR_AND:
    case IR_OR:
    case IR_XOR:
        return true;
    default:
        return false;
    }
}

static bool sums(const ir_node *node)
{
    bool combines = node->op == IR_REDUCE || node->op == IR_SCAN || node->op == IR_SCATTER;
    return node->op == IR_MATMUL || (combines && node->combine == IR_ADD);
}

static visit visit_of_operand(visit at, int index)
{
    const ir_node *node = at.node;
    visit next = {node->operands[index], .role = at.role, .is_subtracted = at.is_subtracted,
                  .may_reverse = at.may_reverse};
    /* A value that is capped before it is summed acts as a count, bounded by the cap. */
    bool is_capped = node->op == IR_MIN && at.role == ROLE_SUMMED;
    if (ir_is_comparison(node->op) || node->op == IR_ARGSORT || node->op == IR_CALL || is_capped ||
        (node->op == IR_CAST && node->dtype == DG_BOOL) || (node->op == IR_SELECT && index == 0) ||
        ((node->op == IR_GATHER || node->op == IR_SCATTER) && index == 1)) {
        next.role = selector_role(at.role);
    } else if (blends(node)) {
        next.role = at.role >= ROLE_BLENDED ? ROLE_BLENDED : at.role;
    } else if (sums(node) || (multiplies_positions(node, index) && !dtype_is_float(node->dtype))) {
        next.role = at.role == ROLE_ADDED ? ROLE_SUMMED : at.role;
        next.is_summed = at.is_summed ||
                         (sums(node) && (next.role == ROLE_SUMMED || !dtype_is_float(node->dtype)));
    } else {
        next.is_summed = at.is_summed;
        next.is_inverted = at.role == ROLE_SUMMED && at.is_inverted != negates(node, index);
        next.is_subtracted ^= at.role == ROLE_ADDED && negates(node, index);
        next.may_reverse |= at.role == ROLE_ADDED && may_reverse(node, index);
    }
    return next;
}

/* The sizes of the axes that the node counts or combines along. */
static void follow_counted_axes(walk *w, const ir_node *node, input_role role)
{
    if (node->op == IR_IOTA || node->op == IR_SCAN || node->op == IR_ARGSORT)
        follow_size(w, node->shape.sizes[node->axis], role, true);
    if (node->op == IR_SCATTER)
        follow_size(w, node->operands[2]->shape.sizes[node->axis], role, true);
    if (node->op == IR_MATMUL)
        follow_size(w, node->operands[0]->shape.sizes[node->shape.rank - 1], role, true);
    for (int axis = 0; node->op == IR_REDUCE && axis < node->shape.rank; axis++) {
        if (node->axes >> axis & 1)
            follow_size(w, node->operands[0]->shape.sizes[axis], role, true);
    }
}

static void follow_node(walk *w, visit at)
{
    const ir_node *node = at.node;
    input_role role = at.role;
    follow_shape(w, &node->shape, role, node->origin == IR_FROM_SIZES && node->op == IR_VIEW);
    sym_vec attributes = node_attributes(node);
    for (int i = 0; i < attributes.count; i++)
        follow_size(w, attributes.items[i], role, node->op == IR_INTS);
    follow_counted_axes(w, node, role);
    w->sources.has_data |= node->op == IR_CALL && role != ROLE_BRANCH_CONDITION;
    if (node->op == IR_INPUT) {
        follow_input(w, at);
    } else if (node->op == IR_RESULT) {
        follow_result(w, node, role);
    } else {
        for (int i = 0; i < node->operand_count; i++) {
            enqueue_visit(w, visit_of_operand(at, i));
            if (ir_is_comparison(node->op))
                note_compared(w, node->operands[i]);
        }
    }
}

static assertion_sources no_sources(const ir_graph *outermost)
{
    return (assertion_sources){ARENA_ARRAY(scratch(), input_role, outermost->inputs.count),
                               .is_summed = ARENA_ARRAY(scratch(), bool, outermost->inputs.count),
                               .is_inverted = ARENA_ARRAY(scratch(), bool, outermost->inputs.count),
                               .counts_padding =
                                   ARENA_ARRAY(scratch(), bool, outermost->inputs.count)};
}

static walk empty_walk(const ir_graph *outermost, source_cache *cache)
{
    walk w = {cache, .sources = no_sources(outermost),
              .adds_sum = ARENA_ARRAY(scratch(), bool, outermost->inputs.count),
              .subtracts_sum = ARENA_ARRAY(scratch(), bool, outermost->inputs.count)};
    enter_graph(&w, outermost, NULL, 0);
    return w;
}

static walk walk_for_assertion(const ir_graph *outermost, source_cache *cache,
                               const assertion *check)
{
    walk w = empty_walk(outermost, cache);
    for (int i = 0; i < check->enclosing.count; i++)
        enter_body(&w, check->enclosing.items[i].region, check->enclosing.items[i].body);
    return w;
}

static assertion_sources run_walk(walk *w);

/* The finished walk from a visit to an index, or NULL. Only the outermost graph's are kept, since a
 * loop's state leads back to itself. */
static const walk *cached_walk(source_cache *cache, visit from)
{
    if (!cache || from.node->graph != cache->graph || !cache->is_index[from.node->id])
        return NULL;
    int key[] = {from.node->id, visit_key(from)};
    const walk *known = map_get(&cache->walks, key, sizeof key);
    if (known || cache->depth == MAX_NESTED_WALKS)
        return known;
    walk *nested = ARENA_NEW(scratch(), walk);
    *nested = empty_walk(cache->graph, cache);
    cache->depth++;
    follow_node(nested, from);
    run_walk(nested);
    cache->depth--;
    *map_at(scratch(), &cache->walks, key, sizeof key) = nested;
    return nested;
}

static assertion_sources run_walk(walk *w)
{
    while (w->worklist.count > 0) {
        visit next = w->worklist.items[--w->worklist.count];
        const walk *known = cached_walk(w->cache, next);
        if (!known) {
            follow_node(w, next);
            continue;
        }
        sources_merge(w->cache->graph, &w->sources, &known->sources);
        for (int i = 0; i < w->cache->graph->inputs.count; i++) {
            w->adds_sum[i] |= known->adds_sum[i];
            w->subtracts_sum[i] |= known->subtracts_sum[i];
        }
    }
    return w->sources;
}

source_cache *source_cache_new(const ir_graph *outermost)
{
    source_cache cache = {outermost,
                          .is_index = ARENA_ARRAY(scratch(), bool, outermost->nodes.count)};
    for (int id = 0; id < outermost->nodes.count; id++) {
        const ir_node *node = outermost->nodes.items[id];
        if (node->op == IR_CHECK_INDEX)
            cache.is_index[without_views_and_casts(node->operands[0])->id] = true;
    }
    return ARENA_COPY(scratch(), source_cache, &cache, 1);
}

assertion_sources sources_of(source_cache *cache, const assertion *check)
{
    const ir_graph *outermost = cache->graph;
    walk w = walk_for_assertion(outermost, cache, check);
    if (assertion_is_index(check)) {
        enqueue(&w, check->node->operands[0], ROLE_ADDED);
        follow_size(&w, check->node->check.limit, ROLE_ADDED, true);
    } else if (check->node && check->node->op == IR_REGION) {
        follow_region_sizes(&w, check->node, ROLE_DECIDES);
    } else {
        follow_size(&w, check->condition, ROLE_ADDED, true);
    }
    for (int i = 0; i < check->enclosing.count; i++)
        follow_control(&w, check->enclosing.items[i].region, ROLE_BRANCH_CONDITION);
    assertion_sources sources = run_walk(&w);
    for (int i = 0; assertion_is_index(check) && check->is_upper && i < outermost->inputs.count;
         i++)
        sources.counts_padding[i] = w.subtracts_sum[i] && !w.adds_sum[i] && !sources.is_inverted[i];
    return sources;
}

bool branch_depends_on_data(const ir_graph *outermost, const assertion *check, int depth)
{
    walk w = walk_for_assertion(outermost, NULL, check);
    follow_control(&w, check->enclosing.items[depth].region, ROLE_DECIDES);
    return run_walk(&w).has_data;
}

void sources_merge(const ir_graph *outermost, assertion_sources *all, const assertion_sources *more)
{
    if (!all->roles)
        *all = no_sources(outermost);
    for (int i = 0; i < outermost->inputs.count; i++) {
        all->roles[i] = more->roles[i] > all->roles[i] ? more->roles[i] : all->roles[i];
        all->is_summed[i] |= more->is_summed[i];
        all->is_inverted[i] |= more->is_inverted[i];
    }
    all->has_data |= more->has_data;
    for (int i = 0; i < more->scaling.count; i++)
        sym_collect(scratch(), more->scaling.items[i]->self, &all->scaling);
    for (int i = 0; i < more->dims.count; i++)
        sym_collect(scratch(), more->dims.items[i]->self, &all->dims);
    for (int i = 0; i < more->compared.count; i++)
        add_compared(all, more->compared.items[i]);
}
