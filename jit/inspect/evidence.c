#include "jit/inspect/evidence.h"

#include "base/error.h"
#include "jit/prove/tracing.h"

static guard_vec premises_of(const variant *subject)
{
    guard_vec premises = {0};
    guards_append(scratch(), &premises, &subject->requirements);
    guards_append(scratch(), &premises, &subject->guards.kept);
    guards_append(scratch(), &premises, &subject->plan->space->declared);
    return premises;
}

static guard_vec find_settled(const dg_model *model, const variant *subject)
{
    space *dims = subject->plan->space;
    guard_vec settled = {0};
    if (dims->declared.count == 0 || !model->body)
        return settled;
    if (trace_graph())
        raise_error(DG_ERROR_ARGUMENT, "a function cannot be traced again inside a trace");
    space_set_example(dims, subject->example.items, subject->example.count);
    const path *bare = tracing_run(true, &(tracing){.model = model, .plan = subject->plan});
    guard_vec premises = premises_of(subject);
    sym checked =
        sym_and(guards_all(&subject->requirements), guards_all(&subject->guards.recorded));
    for (int i = 0; i < bare->events.count; i++) {
        guard event = bare->events.items[i];
        if (sym_entails(checked, event.condition) ||
            !sym_entails(guards_all(&premises), event.condition))
            continue;
        event.implied_by = arena_strdup(dims->arena, guards_that_imply(&premises, event.condition));
        VEC_PUSH(dims->arena, &settled, event);
    }
    return settled;
}

/* A trace adds to the plan's arena, so asking again and again must not trace again. */
guard_vec evidence_settled(const dg_model *model, variant *subject)
{
    if (!subject->has_settled)
        subject->settled = find_settled(model, subject);
    subject->has_settled = true;
    guard_vec copy = {0};
    guards_append(scratch(), &copy, &subject->settled);
    return copy;
}

sym_vec evidence_uncovered(const dg_function *function, space **dims)
{
    *dims = space_new(scratch(), &function->terms.declarations);
    /* Importing the dims first keeps their order, and lets a number be negative. */
    for (int id = 0; id < function->variants.count; id++) {
        const space *own = function->variants.items[id]->plan->space;
        for (int i = 0; i < own->dims.count; i++)
            space_import(*dims, own->dims.items[i].symbol);
    }
    space_declare_adding_dims(*dims);
    sym_vec missed = {0};
    VEC_PUSH(scratch(), &missed, space_domain(*dims));
    for (int id = 0; id < function->variants.count; id++) {
        const variant *each = function->variants.items[id];
        sym accepts =
            sym_and(guards_all(&each->plan->space->declared), guards_all(&each->guards.kept));
        VEC_PUSH(scratch(), &missed, sym_not(space_import(*dims, accepts)));
    }
    return missed;
}

/* A name could hold a line break, which would end the comment. */
static void add_claim(text *script, const char *claim, const sym_vec *refutation)
{
    text_add(script, "; ");
    for (const char *c = claim; *c; c++)
        text_format(script, "%c", (unsigned char)*c < ' ' ? ' ' : *c);
    text_format(script, "\n%s\n", sym_smtlib(refutation));
}

/* The premises stay apart from the conclusion, or the simplifier would settle it for the reader. */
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
static void add_validation(text *script, const variant *subject)
{
    guard_vec premises = {0};
    guards_append(scratch(), &premises, &subject->plan->space->declared);
    guards_append(scratch(), &premises, &subject->guards.kept);
    add_implication(script,
                    arena_format(scratch(),
                                 "Variant %d: the emitted guards imply the recorded ones.",
                                 subject->info.id),
                    &premises, guards_all(&subject->guards.recorded));
}

const char *evidence_of_variant(const dg_model *model, variant *subject)
{
    text script = {.owner = scratch()};
    guard_vec premises = premises_of(subject);
    guard_vec implied = evidence_settled(model, subject);
    guards_append(scratch(), &implied, &subject->guards.dropped);
    for (int i = 0; i < implied.count; i++) {
        const guard *each = &implied.items[i];
        add_implication(&script,
                        arena_format(scratch(), "Variant %d, %s: %s follows from %s.",
                                     subject->info.id, each->where ? each->where : "the model",
                                     guard_text(each), each->implied_by),
                        &premises, each->condition);
    }
    if (subject->guards.recorded.count > 0)
        add_validation(&script, subject);
    return text_string(&script);
}

const char *evidence_of_function(const dg_function *function)
{
    text script = {.owner = scratch()};
    for (int id = 0; id < function->variants.count; id++)
        text_add(&script, evidence_of_variant(function->model, function->variants.items[id]));
    space *dims = NULL;
    sym_vec missed = evidence_uncovered(function, &dims);
    if (sym_solve(sym_all(missed.items, missed.count), NULL) == SYM_NEVER)
        add_claim(&script, "Some variant accepts every declared size.", &missed);
    return text_string(&script);
}
