#include "guards/evidence/evidence.h"

#include "base/error.h"
#include "base/text.h"

static guard_vec premises_of(const proven_path *proven)
{
    guard_vec premises = {0};
    guards_append(scratch(), &premises, &proven->requirements);
    guards_append(scratch(), &premises, &proven->guards.kept);
    guards_append(scratch(), &premises, &proven->signature->space->declared);
    return premises;
}

static guard_vec find_settled(tracer model, const proven_path *proven)
{
    space *dims = proven->signature->space;
    guard_vec settled = {0};
    if (dims->declared.count == 0 || model.is_artifact)
        return settled;
    space_set_example(dims, proven->example.items, proven->example.count);
    const path *bare = tracing_run(true, &(tracing){model, .task = {.inputs = proven->signature}});
    guard_vec premises = premises_of(proven);
    sym checked = sym_and(guards_all(&proven->requirements), guards_all(&proven->guards.recorded));
    for (int i = 0; i < bare->predicates.count; i++) {
        guard predicate = bare->predicates.items[i];
        if (sym_entails(checked, predicate.condition) ||
            !sym_entails(guards_all(&premises), predicate.condition))
            continue;
        predicate.implied_by =
            arena_strdup(dims->arena, guards_that_imply(&premises, predicate.condition));
        VEC_PUSH(dims->arena, &settled, predicate);
    }
    return settled;
}

/* Cached, because each trace allocates in the signature's long-lived arena. */
guard_vec evidence_settled(tracer model, proven_path *proven)
{
    if (!proven->has_settled)
        proven->settled = find_settled(model, proven);
    proven->has_settled = true;
    guard_vec copy = {0};
    guards_append(scratch(), &copy, &proven->settled);
    return copy;
}

/* Conditions that all hold exactly at the declared sizes that no path accepts. `*dims` receives
 * their space. */
static sym_vec uncovered(const declarations *declared, const proven_path_vec *paths, space **dims)
{
    *dims = space_new(scratch(), declared);
    /* Importing the dims first keeps their order, and their ranges, which may include negatives. */
    for (int id = 0; id < paths->count; id++) {
        const space *path_dims = paths->items[id]->signature->space;
        for (int i = 0; i < path_dims->dims.count; i++)
            space_import(*dims, path_dims->dims.items[i].symbol);
    }
    space_declare_adding_dims(*dims);
    sym_vec missed = {0};
    VEC_PUSH(scratch(), &missed, space_domain(*dims));
    for (int id = 0; id < paths->count; id++) {
        const proven_path *each = paths->items[id];
        sym accepts =
            sym_and(guards_all(&each->signature->space->declared), guards_all(&each->guards.kept));
        VEC_PUSH(scratch(), &missed, sym_not(space_import(*dims, accepts)));
    }
    return missed;
}

/* An empty input is a poor example of a miss, so sizes from 1 come first. */
static sym_answer first_missed(const space *dims, sym missed, int64_t **point)
{
    sym nonempty = missed;
    for (int id = 0; id < dims->dims.count; id++) {
        if (!declarations_find(&dims->declarations, dims->dims.items[id].name))
            nonempty = sym_and(nonempty, sym_ge(dims->dims.items[id].symbol, sym_const(1)));
    }
    if (space_first(dims, nonempty, point) == SYM_POSSIBLE)
        return SYM_POSSIBLE;
    return space_first(dims, missed, point);
}

dg_coverage evidence_coverage(arena *owner, const declarations *declared,
                              const proven_path_vec *paths)
{
    space *dims = NULL;
    sym_vec missed = uncovered(declared, paths, &dims);
    int64_t *point = NULL;
    sym_answer answer = first_missed(dims, sym_all(missed.items, missed.count), &point);
    int count = answer == SYM_POSSIBLE ? dims->dims.count : 0;
    const char **names = ARENA_ARRAY(owner, const char *, count);
    for (int id = 0; id < count; id++)
        names[id] = arena_strdup(owner, dims->dims.items[id].name);
    return (dg_coverage){answer == SYM_NEVER,
                         {count, names, ARENA_COPY(owner, int64_t, point, count)}};
}

/* Appends the claim as an SMT-LIB comment, and then the query that would refute it. Control
 * characters become spaces, since a line break in a name would end the comment. */
static void add_claim(text *script, const char *claim, const sym_vec *refutation)
{
    text_add(script, "; ");
    for (const char *c = claim; *c; c++)
        text_format(script, "%c", (unsigned char)*c < ' ' ? ' ' : *c);
    text_format(script, "\n%s\n", sym_smtlib(refutation));
}

/* Premises and conclusion are asserted separately. Otherwise our simplifier would decide the claim
 * before the external solver saw it. */
static void add_implication(text *script, const char *claim, const guard_vec *premises,
                            sym conclusion)
{
    sym_vec refutation = {0};
    for (int i = 0; i < premises->count; i++)
        VEC_PUSH(scratch(), &refutation, premises->items[i].condition);
    VEC_PUSH(scratch(), &refutation, sym_not(conclusion));
    add_claim(script, claim, &refutation);
}

/* The emitted guards are parts of the recorded ones, so only this direction can fail. */
static void add_validation(text *script, const proven_path *proven, int id)
{
    guard_vec premises = {0};
    guards_append(scratch(), &premises, &proven->signature->space->declared);
    guards_append(scratch(), &premises, &proven->guards.kept);
    add_implication(
        script,
        arena_format(scratch(), "Variant %d: the emitted guards imply the recorded ones.", id),
        &premises, guards_all(&proven->guards.recorded));
}

const char *evidence_of_path(tracer model, proven_path *proven, int id)
{
    text script = {.owner = scratch()};
    guard_vec premises = premises_of(proven);
    guard_vec implied = evidence_settled(model, proven);
    guards_append(scratch(), &implied, &proven->guards.dropped);
    for (int i = 0; i < implied.count; i++) {
        const guard *each = &implied.items[i];
        add_implication(&script,
                        arena_format(scratch(), "Variant %d, %s: %s follows from %s.", id,
                                     each->where ? each->where : "the model", guard_text(each),
                                     each->implied_by),
                        &premises, each->condition);
    }
    if (proven->guards.recorded.count > 0)
        add_validation(&script, proven, id);
    return text_string(&script);
}

const char *evidence_of_paths(tracer model, const declarations *declared,
                              const proven_path_vec *paths)
{
    text script = {.owner = scratch()};
    for (int id = 0; id < paths->count; id++)
        text_add(&script, evidence_of_path(model, paths->items[id], id));
    space *dims = NULL;
    sym_vec missed = uncovered(declared, paths, &dims);
    if (sym_solve(sym_all(missed.items, missed.count), NULL) == SYM_NEVER)
        add_claim(&script, "Some variant accepts every declared size.", &missed);
    return text_string(&script);
}
