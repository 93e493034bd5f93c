#include "codegen/host/steps.h"

#include "base/error.h"

int step_add(step_list *list, rt_opcode opcode, int64_t immediate, const int *operands, int count)
{
    VEC_PUSH(list->owner, &list->steps, (rt_step){opcode, count, list->operands.count, immediate});
    for (int i = 0; i < count; i++)
        VEC_PUSH(list->owner, &list->operands, operands[i]);
    if (count > list->max_operands)
        list->max_operands = count;
    return list->steps.count - 1;
}

/* The cache entry for a step's number, which starts as -1. */
static int *known_step(step_list *list, const void *key, size_t bytes)
{
    void **slot = map_at(list->owner, &list->known, key, bytes);
    if (!*slot)
        *slot = ARENA_COPY(list->owner, int, &(int){-1}, 1);
    return *slot;
}

static int add_pure(step_list *list, rt_opcode opcode, int64_t immediate, int a, int b, int count)
{
    int64_t key[] = {opcode, immediate, a, b};
    int *known = known_step(list, key, sizeof key);
    if (*known < 0)
        *known = step_add(list, opcode, immediate, (int[]){a, b}, count);
    return *known;
}

int step_leaf(step_list *list, rt_opcode opcode, int64_t immediate)
{
    return add_pure(list, opcode, immediate, 0, 0, 0);
}

static int *step_of_atom(step_list *list, const sym_atom *atom)
{
    return known_step(list, &atom->id, sizeof atom->id);
}

void step_define(step_list *list, const sym_symbol *symbol, int step)
{
    *step_of_atom(list, sym_as_atom(symbol->self)) = step;
}

static int evaluate_atom(step_list *list, const sym_atom *atom)
{
    static const rt_opcode opcodes[] = {
        [SYM_DIV] = RT_DIV, [SYM_MOD] = RT_MOD, [SYM_MIN] = RT_MIN,
        [SYM_MAX] = RT_MAX, [SYM_EQ] = RT_EQ,   [SYM_NE] = RT_NE,
        [SYM_GE] = RT_GE,   [SYM_AND] = RT_MIN, [SYM_OR] = RT_MAX,
    };
    int *known = step_of_atom(list, atom);
    if (*known < 0) {
        ENSURE(atom->kind != SYM_SYMBOL);
        sym_sides operands = sym_sides_of(atom);
        int a = step_size(list, operands.left);
        *known = add_pure(list, opcodes[atom->kind], 0, a, step_size(list, operands.right), 2);
    }
    return *known;
}

/* `so_far` is -1 at first. */
static int fold(step_list *list, rt_opcode opcode, int so_far, int next)
{
    return so_far < 0 ? next : add_pure(list, opcode, 0, so_far, next, 2);
}

int step_size(step_list *list, sym a)
{
    if (!a.expr)
        return step_leaf(list, RT_NUMBER, a.value);
    int sum = a.expr->constant == 0 ? -1 : step_leaf(list, RT_NUMBER, a.expr->constant);
    for (int t = 0; t < a.expr->term_count; t++) {
        const sym_term *term = &a.expr->terms[t];
        int product = term->coefficient == 1 ? -1 : step_leaf(list, RT_NUMBER, term->coefficient);
        for (int f = 0; f < term->factor_count; f++)
            product = fold(list, RT_MUL, product, evaluate_atom(list, term->factors[f]));
        sum = fold(list, RT_ADD, sum, product);
    }
    return sum;
}
