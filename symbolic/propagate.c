#include "symbolic/propagate.h"

#include "base/cancel.h"
#include "symbolic/internal.h"

/* A conjunct is skipped while more than this many of its symbols are unfixed. */
#define MAX_UNFIXED_SYMBOLS 3
/* Limits revisions, because ranges can shrink slowly for ever, as with a < b and b < a. */
#define REVISIONS_PER_CONJUNCT 24

typedef struct variable {
    const sym_symbol *symbol;
    sym_range *range; /* In the box. */
    int_vec users;    /* Indices of the conjuncts that mention this variable. */
} variable;

typedef struct constraint {
    sym condition;
    VEC(variable *) variables;
    int unfixed_count; /* How many of its variables are unfixed. */
    int times_queued;  /* How often it is in the queue. */
} constraint;

typedef struct network {
    sym condition;
    sym_range *box;
    VEC(variable *) variables;
    variable **by_symbol; /* By id. */
    VEC(constraint) constraints;
    int_vec queue;
    int next; /* The head of the queue. */
} network;

static variable *variable_of(network *net, const sym_symbol *symbol)
{
    variable **slot = &net->by_symbol[symbol->id];
    if (!*slot) {
        variable added = {symbol, .range = &net->box[sym_as_atom(symbol->self)->id]};
        *slot = ARENA_COPY(scratch(), variable, &added, 1);
        *added.range = state_of_symbol(symbol)->range;
        VEC_PUSH(scratch(), &net->variables, *slot);
    }
    return *slot;
}

static void enqueue(network *net, int index)
{
    net->constraints.items[index].times_queued++;
    VEC_PUSH(scratch(), &net->queue, index);
}

/* The network uses the environment's box, so nothing may build an expression while it is in use. */
static network network_of(sym condition)
{
    atom_vec atoms = collect_outer_atoms(scratch(), &condition, 1);
    network net = {condition, .box = box_over(&atoms),
                   .by_symbol =
                       ARENA_ARRAY(scratch(), variable *, condition.expr->env->symbols.count)};
    sym_vec parts = {0};
    sym_conjuncts(scratch(), condition, &parts);
    for (int i = 0; i < parts.count; i++) {
        constraint added = {.condition = parts.items[i]};
        sym_symbol_vec mentioned = {0};
        sym_collect(scratch(), added.condition, &mentioned);
        for (int k = 0; k < mentioned.count; k++) {
            variable *var = variable_of(&net, mentioned.items[k]);
            VEC_PUSH(scratch(), &var->users, i);
            VEC_PUSH(scratch(), &added.variables, var);
            added.unfixed_count += !is_point(*var->range);
        }
        VEC_PUSH(scratch(), &net.constraints, added);
    }
    /* Queue forwards and then backwards, so that bounds travel both ways along a chain. */
    for (int i = 0; i < net.constraints.count; i++)
        enqueue(&net, i);
    for (int i = net.constraints.count - 1; i >= 0; i--)
        enqueue(&net, i);
    return net;
}

/* Queues the conjuncts that mention a variable whose range has just narrowed. */
static void enqueue_users(network *net, const variable *narrowed)
{
    for (int i = 0; i < narrowed->users.count; i++) {
        constraint *user = &net->constraints.items[narrowed->users.items[i]];
        user->unfixed_count -= is_point(*narrowed->range);
        if (user->times_queued == 0 && user->unfixed_count <= MAX_UNFIXED_SYMBOLS)
            enqueue(net, narrowed->users.items[i]);
    }
}

/* Narrows the ranges of the conjunct's variables. False if it fails throughout the box. Ranges only
 * narrow, so an atom that has one value keeps it, and is not evaluated again. */
static bool revise(network *net, const constraint *conjunct)
{
    atom_vec atoms = collect_undecided_atoms(conjunct->condition, net->box);
    box_propagate(net->box, &atoms);
    sym_range holds = range_of_polynomial(conjunct->condition, net->box);
    if (holds.min == holds.max)
        return holds.max > 0;
    for (int i = 0; i < conjunct->variables.count; i++) {
        const variable *var = conjunct->variables.items[i];
        sym_range before = *var->range;
        if (is_point(before))
            continue;
        bisect_narrow_side(conjunct->condition, atoms, net->box, var->range);
        if (var->range->min != before.min || var->range->max != before.max)
            enqueue_users(net, var);
    }
    /* Recompute the atoms' ranges, which narrowing left at the last interval that it tried. */
    box_propagate(net->box, &atoms);
    return true;
}

/* Propagates to a fixed point. SYM_POSSIBLE here means only that nothing was refuted. */
static sym_answer propagate(network *net)
{
    while (net->next < net->queue.count) {
        cancel_point();
        if (net->next / REVISIONS_PER_CONJUNCT >= net->constraints.count)
            return SYM_UNKNOWN;
        constraint *current = &net->constraints.items[net->queue.items[net->next++]];
        current->times_queued--;
        if (current->unfixed_count <= MAX_UNFIXED_SYMBOLS && !revise(net, current))
            return SYM_NEVER;
    }
    return SYM_POSSIBLE;
}

/* Sets the variable to the value in its range nearest to `target`, and propagates. False if that
 * fails. */
static bool fix_variable(network *net, const variable *var, int64_t target)
{
    sym_range *range = var->range;
    if (is_point(*range))
        return true;
    int64_t value = int_min(int_max(target, range->min), range->max);
    *range = (sym_range){value, value};
    enqueue_users(net, var);
    return is_point(*range) && propagate(net) == SYM_POSSIBLE;
}

/* Fixes every variable in turn. Gives the point if the condition holds there, or else NULL. */
static const int64_t *fix_all(network *net, int64_t target)
{
    int64_t *point = sym_point_new(net->condition.expr->env);
    for (int i = 0; i < net->variables.count; i++) {
        const variable *var = net->variables.items[i];
        if (!fix_variable(net, var, target))
            return NULL;
        point[var->symbol->id] = var->range->min;
    }
    int64_t holds = 0;
    return sym_evaluate(net->condition, point, &holds) && holds ? point : NULL;
}

sym_answer propagate_first(sym condition, const sym_symbol_vec *order, int64_t *point)
{
    CATCH(frame)
        raise_again();
    network net = network_of(condition);
    sym_answer answer = propagate(&net);
    if (answer != SYM_POSSIBLE)
        return answer;
    /* Propagation removes only failing values, so the least remaining value comes first. */
    for (int i = 0; i < order->count; i++) {
        const variable *var = variable_of(&net, order->items[i]);
        if (var->range->min < 0 || !fix_variable(&net, var, 0))
            return SYM_UNKNOWN;
    }
    const int64_t *found = fix_all(&net, 0);
    for (int i = 0; found && i < net.variables.count; i++)
        point[net.variables.items[i]->symbol->id] = found[net.variables.items[i]->symbol->id];
    return found ? SYM_POSSIBLE : SYM_UNKNOWN;
}

/* Propagation gives outer bounds. One solution at a corner then proves many of them exact. */
const known_extremes *propagate_extremes(sym condition, const sym_symbol_vec *symbols,
                                         int64_t cutoff)
{
    known_extremes *ends = ARENA_ARRAY(scratch(), known_extremes, symbols->count);
    for (int is_high = 0; is_high < 2; is_high++) {
        CATCH(frame)
            raise_again();
        network net = network_of(condition);
        if (propagate(&net) != SYM_POSSIBLE)
            break;
        for (int i = 0; i < symbols->count; i++)
            ends[i].range = *variable_of(&net, symbols->items[i])->range;
        const int64_t *point = fix_all(&net, is_high ? cutoff + 1 : 0);
        for (int i = 0; point && i < symbols->count; i++) {
            int64_t value = point[symbols->items[i]->id];
            ends[i].has_min |= value == ends[i].range.min;
            ends[i].has_max |= value == ends[i].range.max || value > cutoff;
        }
    }
    return ends;
}
