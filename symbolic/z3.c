/* The only file that calls Z3. */
#include "symbolic/z3.h"

#include <string.h>

#include <z3.h>

#include "base/text.h"
#include "symbolic/internal.h"

/* About 50 ms. A count of steps and not a timeout, so that verdicts are reproducible. */
#define STEP_LIMIT 25000

typedef struct query {
    Z3_context z3;
    Z3_ast_vector held; /* Keeps every term alive. */
    Z3_solver solver;
    Z3_model model;
    Z3_sort integer;
    atom_vec atoms;
    VEC(Z3_ast) assertions;
    Z3_ast *terms; /* By atom id: a formula for a condition, else an integer. */
} query;

static void *checked(void *result)
{
    if (!result)
        raise_error(DG_ERROR_MEMORY, "Z3 could not allocate memory");
    return result;
}

static void release_query(void *resource)
{
    const query *q = resource;
    if (q->model)
        Z3_model_dec_ref(q->z3, q->model);
    if (q->solver)
        Z3_solver_dec_ref(q->z3, q->solver);
    if (q->held)
        Z3_ast_vector_dec_ref(q->z3, q->held);
    Z3_del_context(q->z3);
}

static Z3_ast hold(const query *q, Z3_ast term)
{
    Z3_ast_vector_push(q->z3, q->held, checked(term));
    return term;
}

static Z3_ast number(const query *q, int64_t value)
{
    return hold(q, Z3_mk_int64(q->z3, value, q->integer));
}

static Z3_ast choose(const query *q, Z3_ast condition, Z3_ast yes, Z3_ast no)
{
    return hold(q, Z3_mk_ite(q->z3, condition, yes, no));
}

static Z3_ast negated(const query *q, Z3_ast term)
{
    return hold(q, Z3_mk_unary_minus(q->z3, term));
}

static Z3_ast integer_term(const query *q, sym a)
{
    Z3_ast sum = constant_part(a) != 0 || !a.expr ? number(q, constant_part(a)) : NULL;
    for (int t = 0; a.expr && t < a.expr->term_count; t++) {
        const sym_term *term = &a.expr->terms[t];
        Z3_ast product = term->coefficient != 1 ? number(q, term->coefficient) : NULL;
        for (int f = 0; f < term->factor_count; f++) {
            Z3_ast factor = q->terms[term->factors[f]->id];
            if (is_logical(term->factors[f]->kind))
                factor = choose(q, factor, number(q, 1), number(q, 0));
            product = product ? hold(q, Z3_mk_mul(q->z3, 2, (Z3_ast[]){product, factor})) : factor;
        }
        sum = sum ? hold(q, Z3_mk_add(q->z3, 2, (Z3_ast[]){product, sum})) : product;
    }
    return sum;
}

static Z3_ast formula(const query *q, sym condition)
{
    if (!condition.expr)
        return hold(q, condition.value ? Z3_mk_true(q->z3) : Z3_mk_false(q->z3));
    ENSURE(sym_is_condition(condition));
    return q->terms[sym_as_atom(condition)->id];
}

/* Z3's division is Euclidean, which matches floor division only for a positive divisor. */
static Z3_ast division_term(const query *q, const sym_atom *atom, Z3_ast a, Z3_ast b)
{
    bool is_mod = atom->kind == SYM_MOD;
    Z3_ast (*divide)(Z3_context, Z3_ast, Z3_ast) = is_mod ? Z3_mk_mod : Z3_mk_div;
    sym_range divisor = sym_range_of(atom->b);
    Z3_ast positive = hold(q, divide(q->z3, a, b));
    if (divisor.min > 0)
        return positive;
    Z3_ast zero = number(q, 0);
    Z3_ast otherwise = is_mod ? a : zero;
    if (divisor.min < 0) {
        Z3_ast flipped = hold(q, divide(q->z3, negated(q, a), negated(q, b)));
        otherwise = choose(q, hold(q, Z3_mk_lt(q->z3, b, zero)),
                           is_mod ? negated(q, flipped) : flipped, otherwise);
    }
    return choose(q, hold(q, Z3_mk_gt(q->z3, b, zero)), positive, otherwise);
}

/* The id makes the name unique. Characters that could end an SMT-LIB symbol are replaced. */
static Z3_ast symbol_term(query *q, const sym_symbol *symbol)
{
    char *name = arena_format(scratch(), "%s!%d", symbol->name, symbol->id);
    for (char *c = name; *c; c++) {
        if (*c < ' ' || *c > '~' || *c == '|' || *c == '\\')
            *c = '_';
    }
    Z3_ast term = hold(q, Z3_mk_const(q->z3, Z3_mk_string_symbol(q->z3, name), q->integer));
    sym_range range = state_of_symbol(symbol)->range;
    VEC_PUSH(scratch(), &q->assertions, hold(q, Z3_mk_ge(q->z3, term, number(q, range.min))));
    VEC_PUSH(scratch(), &q->assertions, hold(q, Z3_mk_le(q->z3, term, number(q, range.max))));
    return term;
}

static Z3_ast atom_term(query *q, const sym_atom *atom)
{
    if (atom->symbol)
        return symbol_term(q, atom->symbol);
    if (atom->kind == SYM_AND || atom->kind == SYM_OR) {
        Z3_ast both[] = {formula(q, atom->a), formula(q, atom->b)};
        return hold(q, (atom->kind == SYM_AND ? Z3_mk_and : Z3_mk_or)(q->z3, 2, both));
    }
    Z3_ast a = integer_term(q, atom->a);
    Z3_ast b = integer_term(q, atom->b);
    switch (atom->kind) {
    case SYM_MIN:
        return choose(q, hold(q, Z3_mk_le(q->z3, a, b)), a, b);
    case SYM_MAX:
        return choose(q, hold(q, Z3_mk_ge(q->z3, a, b)), a, b);
    case SYM_EQ:
        return hold(q, Z3_mk_eq(q->z3, a, b));
    case SYM_NE:
        return hold(q, Z3_mk_not(q->z3, hold(q, Z3_mk_eq(q->z3, a, b))));
    case SYM_GE:
        return hold(q, Z3_mk_ge(q->z3, a, b));
    default:
        return division_term(q, atom, a, b);
    }
}

static void configure(const query *q)
{
    Z3_context z3 = q->z3;
    Z3_params params = checked(Z3_mk_params(z3));
    Z3_params_inc_ref(z3, params);
    Z3_params_set_uint(z3, params, Z3_mk_string_symbol(z3, "rlimit"), STEP_LIMIT);
    /* Disable the nonlinear real solver, which ignores `rlimit`. */
    Z3_params_set_bool(z3, params, Z3_mk_string_symbol(z3, "arith.nl.nra"), false);
    /* Otherwise Z3 replaces the host's SIGINT handler. */
    Z3_params_set_bool(z3, params, Z3_mk_string_symbol(z3, "ctrl_c"), false);
    Z3_solver_set_params(z3, q->solver, params);
    Z3_params_dec_ref(z3, params);
}

/* The query lives until the scratch arena is cleared. Each query has its own Z3 context, because
 * Z3's search depends on term ids, which in a reused context depend on earlier queries. */
static query *query_new(const sym *conditions, int count)
{
    query *q = ARENA_NEW(scratch(), query);
    q->z3 = checked(Z3_mk_context_rc(NULL));
    Z3_set_error_handler(q->z3, NULL); /* The default one exits. */
    arena_defer(scratch(), release_query, q);
    q->held = checked(Z3_mk_ast_vector(q->z3));
    Z3_ast_vector_inc_ref(q->z3, q->held);
    /* The general solver takes 30 times as long to start. */
    q->solver = checked(Z3_mk_simple_solver(q->z3));
    Z3_solver_inc_ref(q->z3, q->solver);
    configure(q);
    q->integer = checked(Z3_mk_int_sort(q->z3));
    hold(q, Z3_sort_to_ast(q->z3, q->integer));

    q->atoms = collect_atoms(scratch(), conditions, count);
    if (q->atoms.count > 0)
        q->terms =
            ARENA_ARRAY(scratch(), Z3_ast, sym_from_atom(q->atoms.items[0]).expr->env->atoms.count);
    for (int i = 0; i < q->atoms.count; i++)
        q->terms[q->atoms.items[i]->id] = atom_term(q, q->atoms.items[i]);
    for (int i = 0; i < count; i++)
        VEC_PUSH(scratch(), &q->assertions, formula(q, conditions[i]));
    return q;
}

sym_answer z3_solve(sym condition, int64_t *point)
{
    query *q = query_new(&condition, 1);
    for (int i = 0; i < q->assertions.count; i++)
        Z3_solver_assert(q->z3, q->solver, q->assertions.items[i]);
    Z3_lbool answer = Z3_solver_check(q->z3, q->solver);
    if (answer != Z3_L_TRUE)
        return answer == Z3_L_FALSE ? SYM_NEVER : SYM_UNKNOWN;
    q->model = checked(Z3_solver_get_model(q->z3, q->solver));
    Z3_model_inc_ref(q->z3, q->model);
    for (int i = 0; i < q->atoms.count; i++) {
        const sym_atom *atom = q->atoms.items[i];
        Z3_ast value = NULL;
        if (atom->symbol &&
            !(Z3_model_eval(q->z3, q->model, q->terms[atom->id], true, &value) &&
              Z3_get_numeral_int64(q->z3, hold(q, value), &point[atom->symbol->id])))
            return SYM_UNKNOWN;
    }
    return SYM_POSSIBLE;
}

/* The text is valid until the next call. */
static const char *term_text(const query *q, Z3_ast term)
{
    return checked((void *)Z3_ast_to_string(q->z3, term));
}

const char *sym_smtlib(const sym_vec *conditions)
{
    text script = {.owner = scratch()};
    CATCH(frame)
        raise_again();
    const query *q = query_new(conditions->items, conditions->count);
    /* Print the assertions directly, because the solver would simplify them. */
    text_add(&script, "(push)\n");
    for (int i = 0; i < q->atoms.count; i++) {
        if (q->atoms.items[i]->symbol)
            text_format(&script, "(declare-fun %s () Int)\n",
                        term_text(q, q->terms[q->atoms.items[i]->id]));
    }
    for (int i = 0; i < q->assertions.count; i++)
        text_format(&script, "(assert %s)\n", term_text(q, q->assertions.items[i]));
    text_add(&script, "(check-sat)\n(pop)\n");
    return text_string(&script);
}
