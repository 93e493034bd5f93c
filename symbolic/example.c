#include "symbolic/example.h"

#include "symbolic/internal.h"
#include "symbolic/solve.h"

int64_t sym_reveal_example(sym a)
{
    if (!a.expr || sym_newest_unbacked(a))
        return sym_specialize(a, "a capture needs an example of it");
    const sym_env *env = a.expr->env;
    int64_t *point = sym_point_new(env);
    for (int id = 0; id < sym_symbol_count(env); id++)
        point[id] = state_of_symbol(sym_symbol_at(env, id))->example;
    int64_t value = 0;
    ENSURE(sym_evaluate(a, point, &value));
    return value;
}
