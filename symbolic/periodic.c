#include "symbolic/periodic.h"

#include "symbolic/internal.h"
#include "symbolic/solve.h"

#define MAX_PERIOD 1024
#define MAX_WEIGHT 256

/* 0 stands for no period, or too long a one. */
static int64_t common_period(int64_t a, int64_t b)
{
    if (a == 0 || b <= 0 || b > MAX_PERIOD)
        return 0;
    int64_t both = a / int_gcd(a, b) * b;
    return both <= MAX_PERIOD ? both : 0;
}

/* `symbol_period` is the period of the bare symbol: the divisor if `a` is a dividend, else 0. */
static int64_t period_of(sym a, int64_t symbol_period)
{
    int64_t period = 1;
    for (int t = 0; a.expr && t < a.expr->term_count; t++) {
        for (int f = 0; f < a.expr->terms[t].factor_count; f++) {
            const sym_atom *atom = a.expr->terms[t].factors[f];
            int64_t divisor = atom->kind == SYM_MOD && !atom->b.expr ? atom->b.value : 0;
            int64_t atom_period =
                atom->symbol ? symbol_period
                             : common_period(period_of(atom->a, divisor), period_of(atom->b, 0));
            period = common_period(period, atom_period);
        }
    }
    return period;
}

bool periodic_refutes(sym condition, const sym_symbol *symbol)
{
    sym_vec parts = {0};
    sym_conjuncts(scratch(), condition, &parts);
    int64_t period = 1;
    int kept = 0;
    for (int i = 0; i < parts.count; i++) {
        sym part = parts.items[i];
        int64_t longer =
            sym_weight(part) <= MAX_WEIGHT ? common_period(period, period_of(part, 0)) : 0;
        if (longer != 0) {
            period = longer;
            parts.items[kept++] = part;
        }
    }
    int64_t *values = kept ? sym_point_new(condition.expr->env) : NULL;
    for (int64_t value = 0; kept && value < period; value++) {
        values[symbol->id] = value;
        int64_t holds = 1;
        for (int i = 0; holds && i < kept; i++) {
            if (!sym_evaluate(parts.items[i], values, &holds))
                return false;
        }
        if (holds)
            return false;
    }
    return kept > 0;
}
