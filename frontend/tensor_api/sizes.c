/* The public functions on symbolic integers. */
#include "base/error.h"
#include "base/memory.h"
#include "frontend/trace/trace.h"

dg_int dg_int_apply_at(const char *where, dg_int_op op, dg_int a, dg_int b)
{
    static sym (*const operations[])(sym, sym) = {
        [DG_INT_ADD] = sym_add, [DG_INT_SUB] = sym_sub, [DG_INT_MUL] = sym_mul,
        [DG_INT_DIV] = sym_div, [DG_INT_MOD] = sym_mod, [DG_INT_MIN] = sym_min,
        [DG_INT_MAX] = sym_max,
    };
    CATCH(frame)
        return size_poison();
    frame.where = where;
    size_expect_valid(a);
    size_expect_valid(b);
    if ((unsigned)op >= (unsigned)COUNT_OF(operations))
        raise_error(DG_ERROR_ARGUMENT, "%d is not a dg_int_op", (int)op);
    if (op == DG_INT_DIV || op == DG_INT_MOD)
        SYM_REQUIRE(sym_ne(b, sym_const(0)), "the divisor %s must not be 0", sym_text(b));
    return operations[op](a, b);
}

static dg_cond combine(const char *where, sym (*operation)(sym, sym), dg_int a, dg_int b)
{
    CATCH(frame)
        return (dg_cond){size_poison()};
    frame.where = where;
    size_expect_valid(a);
    size_expect_valid(b);
    if (!operation)
        raise_error(DG_ERROR_ARGUMENT, "the relation is not a dg_relation");
    return (dg_cond){operation(a, b)};
}

dg_cond dg_compare_at(const char *where, dg_int a, dg_relation relation, dg_int b)
{
    static sym (*const relations[])(sym, sym) = {
        [DG_EQ] = sym_eq, [DG_NE] = sym_ne, [DG_LT] = sym_lt,
        [DG_LE] = sym_le, [DG_GT] = sym_gt, [DG_GE] = sym_ge,
    };
    bool is_known = (unsigned)relation < (unsigned)COUNT_OF(relations);
    return combine(where, is_known ? relations[relation] : NULL, a, b);
}

dg_cond dg_cond_and(dg_cond a, dg_cond b)
{
    return combine(NULL, sym_and, a.truth, b.truth);
}

dg_cond dg_cond_or(dg_cond a, dg_cond b)
{
    return combine(NULL, sym_or, a.truth, b.truth);
}

dg_cond dg_cond_not(dg_cond a)
{
    return combine(NULL, sym_eq, a.truth, sym_const(0));
}

bool dg_is_proven(dg_cond condition)
{
    CATCH(frame) {
        scope_note_error();
        return false;
    }
    return sym_prove(size_expect_valid(condition.truth));
}

bool dg_branch_at(const char *where, dg_cond condition)
{
    CATCH(frame) {
        scope_note_error();
        return false;
    }
    frame.where = where;
    return sym_branch(size_expect_valid(condition.truth), "the model branches on it");
}

dg_status dg_check_at(const char *where, dg_cond condition, const char *why)
{
    CATCH(frame)
        return scope_note_error();
    frame.where = where;
    SYM_REQUIRE(size_expect_valid(condition.truth), "%s", why ? why : "the model checks it");
    return DG_OK;
}

int64_t dg_int_value_at(const char *where, dg_int n)
{
    CATCH(frame) {
        scope_note_error();
        return 0;
    }
    frame.where = where;
    return sym_specialize(size_expect_valid(n), "the model reads it as a plain integer");
}

const char *dg_int_text(dg_int n)
{
    CATCH(frame)
        return "<error>";
    return arena_strdup(scope_arena(), sym_text(size_expect_valid(n)));
}
