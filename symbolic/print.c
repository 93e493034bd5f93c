/* Prints expressions in Python's syntax. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "symbolic/parts.h"

/* INT64_MIN, whose digits without the sign would overflow in the parser. */
#define INT64_MIN_TEXT "(-9223372036854775807 - 1)"

/* Python's operator precedence, lowest first. A `context` is the lowest that needs no
 * parentheses. */
typedef enum precedence {
    BINDS_OR,
    BINDS_AND,
    BINDS_COMPARISON,
    BINDS_SUM,
    BINDS_PRODUCT,
    BINDS_TIGHTEST,
} precedence;

typedef struct printer {
    text text;
    map defined; /* The names of the parts that have been printed, by sym_expr. */
    bool guards_divisions;
} printer;

static void print(printer *out, sym a, precedence context);

const char *sym_quote_name(const char *name)
{
    static const char *const reserved[] = {
        "False", "None",   "True",     "and",    "as",    "assert", "async", "await",
        "break", "class",  "continue", "def",    "del",   "elif",   "else",  "except",
        "for",   "from",   "finally",  "global", "if",    "import", "in",    "is",
        "max",   "lambda", "nonlocal", "min",    "not",   "or",     "pass",  "raise",
        "try",   "return", "while",    "with",   "yield",
    };
    bool plain = name[0] != '\0' && !isdigit((unsigned char)name[0]);
    for (const char *c = name; plain && *c; c++)
        plain = *c == '_' || (isascii((unsigned char)*c) && isalnum((unsigned char)*c));
    for (int i = 0; plain && i < COUNT_OF(reserved); i++)
        plain = strcmp(name, reserved[i]) != 0;
    if (plain)
        return name;
    text out = {.owner = scratch()};
    text_add(&out, "`");
    for (const char *c = name; *c; c++)
        text_format(&out, *c == '`' ? "%c`" : "%c", *c);
    text_add(&out, "`");
    return text_string(&out);
}

static void put(printer *out, const char *string)
{
    text_add(&out->text, string);
}

static void print_infix(printer *out, sym a, precedence left, const char *operator, sym b,
                        precedence right)
{
    print(out, a, left);
    text_format(&out->text, " %s ", operator);
    print(out, b, right);
}

/* The terms of one sign, made positive. */
static sym terms_of_sign(const sym_expr *sum, int sign)
{
    sym_term *terms = ARENA_ARRAY(scratch(), sym_term, sum->term_count);
    int count = 0;
    for (int t = 0; t < sum->term_count; t++) {
        if ((sum->terms[t].coefficient > 0) == (sign > 0)) {
            terms[count] = sum->terms[t];
            terms[count++].coefficient *= sign;
        }
    }
    return sum_of_terms(sum->env, terms, count, 0);
}

static bool can_be_negated(const sym_expr *sum)
{
    bool can = sum->constant != INT64_MIN;
    for (int t = 0; t < sum->term_count; t++)
        can = can && sum->terms[t].coefficient != INT64_MIN;
    return can;
}

/* Moves the negative terms across, so that `512 - s >= 0` reads `s <= 512`. */
static void print_comparison(printer *out, const sym_atom *atom)
{
    const sym_expr *difference = atom->a.expr;
    const char *relation = atom->kind == SYM_GE ? ">=" : atom->kind == SYM_EQ ? "==" : "!=";
    if (!can_be_negated(difference)) {
        print_infix(out, atom->a, BINDS_SUM, relation, sym_const(0), BINDS_SUM);
        return;
    }
    sym plus = terms_of_sign(difference, 1);
    sym minus = terms_of_sign(difference, -1);
    if (atom->kind == SYM_GE && minus.expr) {
        bool strict = plus.expr && difference->constant == -1;
        print_infix(out, minus, BINDS_SUM,
                    strict ? "<" : "<=", sym_offset(plus, strict ? 0 : difference->constant),
                    BINDS_SUM);
    } else {
        print_infix(out, plus, BINDS_SUM, relation, sym_offset(minus, -difference->constant),
                    BINDS_SUM);
    }
}

static precedence precedence_of(sym_kind kind)
{
    if (kind == SYM_AND || kind == SYM_OR)
        return kind == SYM_AND ? BINDS_AND : BINDS_OR;
    if (is_logical(kind))
        return BINDS_COMPARISON;
    return kind == SYM_DIV || kind == SYM_MOD ? BINDS_PRODUCT : BINDS_TIGHTEST;
}

static const char *name_of(const printer *out, sym a)
{
    return a.expr ? map_get_pointer(&out->defined, a.expr) : NULL;
}

static void print_arguments(printer *out, const sym_atom *call)
{
    /* The longer list comes first, which is the order in which it grew. */
    bool swaps = continued_list(call, call->b) && !continued_list(call, call->a);
    for (int side = 0; side < 2; side++) {
        sym operand = side != swaps ? call->b : call->a;
        const sym_atom *more = continued_list(call, operand);
        put(out, side ? ", " : "");
        if (more && !name_of(out, operand))
            print_arguments(out, more);
        else
            print(out, operand, BINDS_OR);
    }
}

static void print_division(printer *out, const sym_atom *atom)
{
    bool is_guarded = out->guards_divisions && may_divide_by_zero(atom);
    if (is_guarded) {
        put(out, atom->kind == SYM_DIV ? "(" : "((");
        print(out, atom->b, BINDS_COMPARISON);
        put(out, " and ");
    }
    print_infix(out, atom->a, BINDS_TIGHTEST, atom->kind == SYM_DIV ? "//" : "%", atom->b,
                BINDS_TIGHTEST);
    if (is_guarded && atom->kind == SYM_MOD) {
        put(out, ") + (not ");
        print(out, atom->b, BINDS_TIGHTEST);
        put(out, ") * ");
        print(out, atom->a, BINDS_TIGHTEST);
    }
    put(out, is_guarded ? ")" : "");
}

static void print_atom(printer *out, const sym_atom *atom, precedence context)
{
    precedence level = precedence_of(atom->kind);
    put(out, level < context ? "(" : "");
    if (atom->symbol) {
        put(out, sym_quote_name(atom->symbol->name));
    } else if (level == BINDS_TIGHTEST) {
        put(out, atom->kind == SYM_MIN ? "min(" : "max(");
        print_arguments(out, atom);
        put(out, ")");
    } else if (level == BINDS_PRODUCT) {
        print_division(out, atom);
    } else if (level == BINDS_COMPARISON) {
        print_comparison(out, atom);
    } else {
        print_infix(out, atom->a, level, level == BINDS_AND ? "and" : "or", atom->b, level);
    }
    put(out, level < context ? ")" : "");
}

static void print_term(printer *out, const sym_term *term, bool first)
{
    bool is_int64_min = term->coefficient == INT64_MIN;
    bool negative = term->coefficient < 0 && !is_int64_min;
    int64_t magnitude = negative ? -term->coefficient : term->coefficient;
    if (first)
        put(out, negative ? "-" : "");
    else
        put(out, negative ? " - " : " + ");
    if (magnitude != 1 || term->factor_count == 0) {
        print(out, sym_const(magnitude), BINDS_TIGHTEST);
        put(out, term->factor_count ? " * " : "");
    }
    bool alone = magnitude == 1 && term->factor_count == 1 && !(first && negative);
    for (int f = 0; f < term->factor_count; f++) {
        put(out, f ? " * " : "");
        print(out, sym_from_atom(term->factors[f]), alone ? BINDS_PRODUCT : BINDS_TIGHTEST);
    }
}

static void print_sum(printer *out, const sym_expr *sum)
{
    int printed = 0;
    sym_term constant = {sum->constant, 0, NULL};
    for (int sign = 1; sign >= -1; sign -= 2) {
        for (int t = 0; t < sum->term_count; t++) {
            if ((sum->terms[t].coefficient > 0) == (sign > 0))
                print_term(out, &sum->terms[t], printed++ == 0);
        }
        /* 16 - past reads better than -past + 16. */
        if (constant.coefficient != 0 && (sign < 0 || (printed == 0 && sum->constant > 0))) {
            print_term(out, &constant, printed++ == 0);
            constant.coefficient = 0;
        }
    }
}

static void print_expanded(printer *out, sym a, precedence context)
{
    if (sym_is(a, INT64_MIN)) {
        put(out, INT64_MIN_TEXT);
    } else if (!a.expr) {
        text_format(&out->text, a.value < 0 && context > BINDS_SUM ? "(%" PRId64 ")" : "%" PRId64,
                    a.value);
    } else if (sym_as_atom(a)) {
        print_atom(out, sym_as_atom(a), context);
    } else {
        put(out, context > BINDS_SUM ? "(" : "");
        print_sum(out, a.expr);
        put(out, context > BINDS_SUM ? ")" : "");
    }
}

static void print(printer *out, sym a, precedence context)
{
    const char *name = name_of(out, a);
    if (name)
        put(out, name);
    else
        print_expanded(out, a, context);
}

const char *sym_text(sym a)
{
    printer out = {.text.owner = scratch()};
    CATCH(frame)
        raise_again();
    named_parts named = name_parts(a);
    const sym_vec *parts = &named.parts;
    out.guards_divisions = named.guards_divisions;
    put(&out, parts->count ? "(" : "");
    for (int i = 0; i < parts->count; i++) {
        const sym_expr *part = parts->items[i].expr;
        char *name = map_get_pointer(&named.names, part);
        text_format(&out.text, "%s := ", name);
        print_expanded(&out, parts->items[i], BINDS_OR);
        *map_at_pointer(scratch(), &out.defined, part) = name;
        put(&out, ", ");
    }
    out.guards_divisions = false;
    print_expanded(&out, a, BINDS_OR);
    put(&out, parts->count ? ")[-1]" : "");
    return text_string(&out.text);
}

const char *sym_values_text(sym a, const int64_t *values)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), a, &symbols);
    text out = {.owner = scratch()};
    for (int i = 0; i < symbols.count; i++) {
        text_separate(&out, ", ");
        text_format(&out, "%s=%" PRId64, symbols.items[i]->name, values[symbols.items[i]->id]);
    }
    return text_string(&out);
}
