#include "guards/verdict/assumed_overflow.h"

#include "base/error.h"
#include "base/integer.h"

/* The most that any of the condition's dims may be, or DG_UNBOUNDED. */
static int64_t largest_size(const space *dims, sym condition)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), condition, &symbols);
    int64_t largest = 0;
    for (int i = 0; i < symbols.count; i++) {
        const declaration *stated = declarations_find(&dims->declarations, symbols.items[i]->name);
        int64_t max = stated && declaration_has_bounds(stated) ? stated->max : DG_UNBOUNDED;
        if (stated && stated->kind == DECLARED_DERIVED &&
            sym_maximum(space_domain(dims), symbols.items[i]->self, &max) != SYM_POSSIBLE)
            return DG_UNBOUNDED;
        largest = int_max(largest, max);
    }
    return largest;
}

void space_expect_assumptions_fit(const space *dims)
{
    for (int i = 0; i < dims->declared.count; i++) {
        const guard *each = &dims->declared.items[i];
        int64_t largest = each->dim ? DG_UNBOUNDED : largest_size(dims, each->condition);
        sym overflows =
            largest == DG_UNBOUNDED ? sym_const(0) : sym_may_overflow(each->condition, largest);
        if (!sym_is(overflows, 0) &&
            sym_solve(sym_and(space_domain(dims), overflows), NULL) != SYM_NEVER)
            raise_at(NULL, DG_ERROR_OVERFLOW,
                     "at the largest declared sizes, computing what is %s overflows 64 bits; "
                     "declare smaller bounds",
                     each->why);
    }
}
