/* Expressions as Python would read them. */
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "symbolic/internal.h"

/* Shared operands can make the text exponentially longer than the expression. */
#define LONGEST_TEXT 100000

typedef enum binding {
    BINDS_OR,
    BINDS_AND,
    BINDS_COMPARISON,
    BINDS_SUM,
    BINDS_PRODUCT,
    BINDS_TIGHTEST,
} binding;

static void print(text *out, sym a, binding context);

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

static void print_infix(text *out, sym a, binding left, const char *operator, sym b, binding right)
{
    print(out, a, left);
    text_format(out, " %s ", operator);
    print(out, b, right);
}

/* Moves the negative terms across, so that `512 - s >= 0` reads `s <= 512`. */
static void print_comparison(text *out, const sym_atom *atom)
{
    const sym_expr *difference = atom->a.expr;
    sym plus = sym_const(0);
    sym minus = sym_const(0);
    for (int t = 0; t < difference->term_count; t++) {
        sym term = term_value(difference->env, &difference->terms[t]);
        if (difference->terms[t].coefficient > 0)
            plus = sym_add(plus, term);
        else
            minus = sym_sub(minus, term);
    }
    const char *relation = atom->kind == SYM_EQ ? "==" : "!=";
    if (atom->kind == SYM_GE && minus.expr) {
        bool strict = plus.expr && difference->constant == -1;
        print_infix(out, minus, BINDS_SUM,
                    strict ? "<" : "<=", sym_offset(plus, strict ? 0 : difference->constant),
                    BINDS_SUM);
    } else {
        print_infix(out, plus, BINDS_SUM, atom->kind == SYM_GE ? ">=" : relation,
                    sym_sub(minus, sym_const(difference->constant)), BINDS_SUM);
    }
}

static binding binding_of(sym_kind kind)
{
    if (kind == SYM_AND || kind == SYM_OR)
        return kind == SYM_AND ? BINDS_AND : BINDS_OR;
    if (is_logical(kind))
        return BINDS_COMPARISON;
    return kind == SYM_DIV || kind == SYM_MOD ? BINDS_PRODUCT : BINDS_TIGHTEST;
}

static void print_atom(text *out, const sym_atom *atom, binding context)
{
    binding own = binding_of(atom->kind);
    text_add(out, own < context ? "(" : "");
    if (atom->symbol) {
        text_add(out, sym_quote_name(atom->symbol->name));
    } else if (own == BINDS_TIGHTEST) {
        text_add(out, atom->kind == SYM_MIN ? "min(" : "max(");
        print(out, atom->a, BINDS_OR);
        text_add(out, ", ");
        print(out, atom->b, BINDS_OR);
        text_add(out, ")");
    } else if (own == BINDS_PRODUCT) {
        print_infix(out, atom->a, BINDS_TIGHTEST, atom->kind == SYM_DIV ? "//" : "%", atom->b,
                    BINDS_TIGHTEST);
    } else if (own == BINDS_COMPARISON) {
        print_comparison(out, atom);
    } else {
        print_infix(out, atom->a, own, own == BINDS_AND ? "and" : "or", atom->b, own);
    }
    text_add(out, own < context ? ")" : "");
}

static void print_term(text *out, const sym_term *term, bool first)
{
    bool negative = term->coefficient < 0;
    uint64_t size = negative ? 0 - (uint64_t)term->coefficient : (uint64_t)term->coefficient;
    if (first)
        text_add(out, negative ? "-" : "");
    else
        text_add(out, negative ? " - " : " + ");
    if (size != 1 || term->factor_count == 0)
        text_format(out, "%" PRIu64 "%s", size, term->factor_count ? " * " : "");
    bool alone = size == 1 && term->factor_count == 1 && !(first && negative);
    for (int f = 0; f < term->factor_count; f++) {
        text_add(out, f ? " * " : "");
        print_atom(out, term->factors[f], alone ? BINDS_PRODUCT : BINDS_TIGHTEST);
    }
}

static void print_sum(text *out, const sym_expr *sum)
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

static void print(text *out, sym a, binding context)
{
    if (out->length > LONGEST_TEXT) {
        text_add(out, "...");
    } else if (!a.expr) {
        text_format(out, a.value < 0 && context > BINDS_SUM ? "(%" PRId64 ")" : "%" PRId64,
                    a.value);
    } else if (sym_as_atom(a)) {
        print_atom(out, sym_as_atom(a), context);
    } else {
        text_add(out, context > BINDS_SUM ? "(" : "");
        print_sum(out, a.expr);
        text_add(out, context > BINDS_SUM ? ")" : "");
    }
}

const char *sym_text(sym a)
{
    text out = {.owner = scratch()};
    print(&out, a, BINDS_OR);
    return text_string(&out);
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
