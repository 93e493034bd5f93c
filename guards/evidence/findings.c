#include "guards/evidence/findings.h"

#include <string.h>

#include "base/error.h"
#include "guards/risks/limits.h"
#include "guards/space/points.h"
#include "guards/space/simplest.h"
#include "symbolic/groups.h"

/* How many conditions on data-dependent sizes are listed for an input, and the most characters in
 * one. */
#define MAX_CONDITIONS 2
#define MAX_CONDITION_LENGTH 80

typedef struct findings {
    space *dims;
    map listed; /* Removes duplicates across layers and variants. */
    VEC(const dg_data_rule *) rules;
    guard_vec limits;
    guard_vec sides;
    guard_vec undecided;
} findings;

static bool is_new(findings *report, const char *first, const char *second)
{
    return map_add_string(scratch(), &report->listed,
                          arena_format(scratch(), "%s\n%s", first ? first : "", second));
}

static void add_rule(findings *report, const char *input, const char *rule, const char *where)
{
    arena *owner = report->dims->arena;
    if (!is_new(report, input, rule))
        return;
    dg_data_rule result = {arena_strdup(owner, input), arena_strdup(owner, rule),
                           arena_strdup(owner, where)};
    VEC_PUSH(scratch(), &report->rules, ARENA_COPY(owner, dg_data_rule, &result, 1));
}

static bool is_unmodified_input(const ir_node *index)
{
    while (index->op == IR_VIEW || index->op == IR_RESHAPE || index->op == IR_CAST)
        index = index->operands[0];
    return index->op == IR_INPUT && !index->graph->is_body;
}

static const char *rule_text(const assertion *check)
{
    if (!assertion_is_index(check))
        return arena_format(scratch(), "values such that %s", check->why);
    const ir_node *node = check->node;
    sym min = node->check.wraps ? sym_neg(node->check.limit) : sym_const(0);
    return arena_format(scratch(), "%s from %s to %s",
                        is_unmodified_input(node->operands[0]) ? "indices"
                                                               : "values that give indices",
                        sym_text(min), sym_text(sym_offset(node->check.limit, -1)));
}

/* `counts` has, by input, the number of conditions listed so far. */
static void add_rules(findings *report, const path *taken, const risk *subject, int *counts)
{
    const assertion *check = &subject->assertion;
    const input_role *roles = subject->sources.roles;
    input_role min = check->is_unbounded_by_input ? ROLE_BLENDED : ROLE_DECIDES;
    bool any = false;
    for (int i = 0; i < taken->graph->inputs.count; i++) {
        if (roles[i] < min)
            continue;
        any = true;
        if (subject->assumes_typical_inputs && assertion_is_index(check) &&
            subject->sources.is_summed[i] && taken->graph->inputs.items[i]->dtype != DG_BOOL)
            add_rule(report, taken->input_names[i], "0s and 1s, since it is summed as a mask is",
                     check->where);
        /* Many or long conditions on data-dependent sizes would not help a caller. */
        bool is_too_many =
            !assertion_is_index(check) &&
            (++counts[i] > MAX_CONDITIONS || strlen(check->why) > MAX_CONDITION_LENGTH);
        add_rule(report, taken->input_names[i],
                 is_too_many ? "values that pass the assertions that `guards` lists"
                             : rule_text(check),
                 check->where);
    }
    if (!any)
        add_rule(report, NULL, rule_text(check), check->where);
}

static void add_conditions(findings *report, guard_vec *list, const guard_vec *more, sym known)
{
    for (int i = 0; i < more->count; i++) {
        guard each = more->items[i];
        sym nonempty = sym_and(sym_related_conjuncts(known, each.condition),
                               points_nonempty(report->dims, each.condition));
        each.condition = simplest_form(report->dims, nonempty, each.condition);
        const char *side_key = list == &report->sides ? arena_format(scratch(), "%s %s", each.why,
                                                                     each.where ? each.where : "")
                                                      : NULL;
        if (!sym_is(each.condition, 1) && is_new(report, side_key, sym_text(each.condition)))
            VEC_PUSH(scratch(), list, each);
    }
}

static guard_vec without_implied(const guard_vec *limits, sym known)
{
    guard_vec candidates = {0};
    guard_vec kept = {0};
    guards_append(scratch(), &candidates, limits);
    sym_vec parts = {0};
    for (int i = 0; i < candidates.count; i++)
        VEC_PUSH(scratch(), &parts, candidates.items[i].condition);
    sym_conjuncts(scratch(), known, &parts);
    sym_groups groups = sym_groups_of(parts.items, parts.count);
    for (int i = candidates.count - 1; i >= 0; i--) {
        const int_vec *linked = &groups.members[groups.group_of[i]];
        sym *others = ARENA_ARRAY(scratch(), sym, linked->count);
        parts.items[i] = sym_const(1);
        for (int k = 0; k < linked->count; k++)
            others[k] = parts.items[linked->items[k]];
        if (!sym_entails(sym_all(others, linked->count), candidates.items[i].condition))
            parts.items[i] = candidates.items[i].condition;
        candidates.items[i].condition = parts.items[i];
    }
    for (int i = 0; i < candidates.count; i++) {
        if (!sym_is(candidates.items[i].condition, 1))
            VEC_PUSH(scratch(), &kept, candidates.items[i]);
    }
    return kept;
}

static void add_path(findings *report, const path *taken)
{
    const path_risks *risks = taken->risks;
    int *counts = ARENA_ARRAY(scratch(), int, taken->graph->inputs.count);
    for (int i = 0; i < risks->list.count; i++) {
        const risk *each = &risks->list.items[i];
        const assertion *check = &each->assertion;
        if (each->is_left_to_caller)
            add_rules(report, taken, each, counts);
        if (each->is_undecided && is_new(report, check->where, check->why))
            VEC_PUSH(scratch(), &report->undecided,
                     (guard){.where = check->where,
                             .why = "it is checked on each call",
                             .text = check->why});
    }
    const guard_vec *limits = &taken->limits->limits;
    guard_vec tightest = without_implied(
        limits, sym_and(risks->subspace, points_nonempty(report->dims, guards_all(limits))));
    add_conditions(report, &report->limits, &tightest, risks->subspace);
    add_conditions(report, &report->sides, &taken->limits->sides,
                   sym_and(risks->subspace, guards_all(limits)));
}

/* The rules grouped by input, with the inputs in order of their first rule. */
static const dg_data_rule *const *by_input(const findings *report)
{
    typedef VEC(const dg_data_rule *) rule_vec;
    VEC(rule_vec *) lists = {0};
    map by_name = {0};
    for (int i = 0; i < report->rules.count; i++) {
        const dg_data_rule *each = report->rules.items[i];
        void **slot = map_at_string(scratch(), &by_name, each->input ? each->input : "");
        if (!*slot)
            VEC_PUSH(scratch(), &lists, *slot = ARENA_NEW(scratch(), rule_vec));
        VEC_PUSH(scratch(), (rule_vec *)*slot, each);
    }
    rule_vec all = {0};
    for (int i = 0; i < lists.count; i++) {
        for (int k = 0; k < lists.items[i]->count; k++)
            VEC_PUSH(report->dims->arena, &all, lists.items[i]->items[k]);
    }
    return all.items;
}

void findings_describe(const check_result *result, dg_proof *out)
{
    const proof *proven = &result->proven;
    findings report = {.dims = proven->signature->space};
    arena *owner = report.dims->arena;
    for (int i = 0; i < proven->paths.count; i++)
        add_path(&report, proven->paths.items[i]);
    out->rule_count = report.rules.count;
    out->rules = by_input(&report);
    out->limits = describe_guards(owner, &report.limits);
    out->sides = describe_guards(owner, &report.sides);
    out->undecided = describe_guards(owner, &report.undecided);
    if (!result->has_suggestion)
        return;
    string_vec words = declarations_to_arguments(&result->suggestion.declarations);
    const char **kept = ARENA_ARRAY(owner, const char *, words.count);
    for (int i = 0; i < words.count; i++)
        kept[i] = arena_strdup(owner, words.items[i]);
    out->suggestion_count = words.count;
    out->suggestion = kept;
    out->suggestion_adds = result->suggestion.adds;
    out->suggestion_is_complete = result->suggestion.is_complete;
}
