/* The guard function. Conditions are evaluated as written, without assuming the declared ranges,
 * since those are among what it checks. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "codegen/guards.h"
#include "codegen/loop/primitive.h"
#include "codegen/target/target.h"
#include "runtime/cpu.h"

/* LLVM's time is superlinear in the number of branches and of live values. So past this many
 * conditions, they are evaluated in batches, each with one branch and its own loads. */
#define MAX_BRANCHES 200
#define BATCH 32

/* A value, and a bool that says whether computing it overflowed. */
typedef struct checked_value {
    loop_value *value;
    loop_value *overflowed;
} checked_value;

typedef struct guard_builder {
    loop_function *fn;
    const rt_source *sources;
    loop_value *inputs;
    loop_value *extras;
    map atoms;
    bool is_batched;
    map *loads; /* Those of this batch, by address. */
} guard_builder;

static checked_value without_overflow(loop_function *fn, loop_value *value)
{
    return (checked_value){value, loop_int(fn, DG_BOOL, 0)};
}

static loop_value *load(const guard_builder *build, loop_value *address, dg_dtype dtype)
{
    if (!build->is_batched)
        return loop_load_invariant(build->fn, address, dtype);
    void **known = map_at_pointer(build->fn->arena, build->loads, address);
    if (!*known)
        *known = loop_load_ordered(build->fn, address, dtype);
    return *known;
}

static checked_value read_symbol(const guard_builder *build, const sym_symbol *symbol)
{
    loop_function *fn = build->fn;
    rt_source source = build->sources[symbol->id];
    loop_value *base = build->extras;
    if (source.input >= 0)
        base = load(build, loop_address(fn, build->inputs, DG_INT64, loop_index(fn, source.input)),
                    LOOP_POINTER);
    loop_value *field = loop_address(fn, base, DG_UINT8, loop_index(fn, source.offset));
    return without_overflow(fn, load(build, field, DG_INT64));
}

static checked_value add_or_multiply(loop_function *fn, loop_op op, checked_value a,
                                     checked_value b)
{
    loop_value *value = loop_binary(fn, op, a.value, b.value);
    loop_value *overflowed = loop_binary(fn, LOOP_OR, a.overflowed, b.overflowed);
    if (value == a.value || value == b.value) /* The other operand was the identity. */
        return (checked_value){value, overflowed};
    loop_op test = op == LOOP_ADD ? LOOP_ADD_OVERFLOWS : LOOP_MUL_OVERFLOWS;
    return (checked_value){
        value, loop_binary(fn, LOOP_OR, overflowed, loop_binary(fn, test, a.value, b.value))};
}

static checked_value evaluate(guard_builder *build, sym a);

static loop_value *apply(loop_function *fn, sym_kind kind, loop_value *a, loop_value *b)
{
    static const ir_op primitives[] = {
        [SYM_DIV] = IR_FLOOR_DIV, [SYM_MOD] = IR_FLOOR_MOD, [SYM_MIN] = IR_MIN,
        [SYM_MAX] = IR_MAX,       [SYM_EQ] = IR_EQ,         [SYM_NE] = IR_NE,
        [SYM_GE] = IR_LE,         [SYM_AND] = IR_AND,       [SYM_OR] = IR_OR,
    };
    return kind == SYM_GE ? primitive_binary(fn, IR_LE, b, a)
                          : primitive_binary(fn, primitives[kind], a, b);
}

/* The loaded field, if the term is a single symbol or its negation; else NULL. */
static loop_value *lone_field(const guard_builder *build, const sym_term *term)
{
    if (term->factor_count > 1 || !term->factors[0]->symbol ||
        (term->coefficient != 1 && term->coefficient != -1))
        return NULL;
    return read_symbol(build, term->factors[0]->symbol).value;
}

static bool is_size(const sym_term *term)
{
    return sym_range_of(sym_from_atom(term->factors[0])).min >= 0;
}

/* Compares a size or stride with a number or with another such field, which needs no overflow
 * check. NULL for any other atom. Layout checks have many of these. */
static loop_value *equate_sizes(const guard_builder *build, const sym_atom *atom)
{
    const sym_expr *sum = atom->a.expr;
    if (atom->kind != SYM_EQ || !sum)
        return NULL;
    loop_value *sides[2] = {NULL, NULL}; /* By sign: positive, negative. */
    if (sum->constant != 0 && sum->constant != INT64_MIN)
        sides[sum->constant < 0] = loop_index(build->fn, llabs(sum->constant));
    for (int t = 0; t < sum->term_count; t++) {
        loop_value **side = &sides[sum->terms[t].coefficient < 0];
        loop_value *field = lone_field(build, &sum->terms[t]);
        if (*side || !field || !is_size(&sum->terms[t]))
            return NULL;
        *side = field;
    }
    return sides[0] && sides[1] && sum->constant != INT64_MIN
               ? loop_binary(build->fn, LOOP_EQ, sides[0], sides[1])
               : NULL;
}

/* A comparison gives a bool. */
static checked_value evaluate_atom(guard_builder *build, const sym_atom *atom)
{
    loop_function *fn = build->fn;
    if (atom->symbol)
        return read_symbol(build, atom->symbol);
    loop_value *equal = equate_sizes(build, atom);
    if (equal)
        return without_overflow(fn, equal);
    void **known = map_at_pointer(fn->arena, &build->atoms, atom);
    if (*known)
        return *(const checked_value *)*known;
    sym_sides operands = sym_sides_of(atom);
    checked_value a = evaluate(build, operands.left);
    checked_value b = evaluate(build, operands.right);
    checked_value result = {apply(fn, atom->kind, a.value, b.value), NULL};
    result.overflowed = loop_binary(fn, LOOP_OR, a.overflowed, b.overflowed);
    if (atom->kind == SYM_DIV && (atom->b.expr || atom->b.value == -1)) {
        loop_value *wraps = loop_with_int(fn, LOOP_EQ, a.value, INT64_MIN);
        wraps = loop_binary(fn, LOOP_AND, wraps, loop_with_int(fn, LOOP_EQ, b.value, -1));
        result.overflowed = loop_binary(fn, LOOP_OR, result.overflowed, wraps);
    }
    *known = ARENA_COPY(fn->arena, checked_value, &result, 1);
    return result;
}

static checked_value evaluate(guard_builder *build, sym a)
{
    loop_function *fn = build->fn;
    checked_value sum = without_overflow(fn, loop_index(fn, a.expr ? a.expr->constant : a.value));
    for (int t = 0; a.expr && t < a.expr->term_count; t++) {
        const sym_term *term = &a.expr->terms[t];
        checked_value product = without_overflow(fn, loop_index(fn, term->coefficient));
        for (int f = 0; f < term->factor_count; f++) {
            checked_value factor = evaluate_atom(build, term->factors[f]);
            factor.value = loop_convert(fn, factor.value, DG_INT64);
            product = add_or_multiply(fn, LOOP_MUL, product, factor);
        }
        sum = add_or_multiply(fn, LOOP_ADD, sum, product);
    }
    return sum;
}

/* Tests x - y == 0 for two fields. It is false for INT64_MIN, whose negation overflows. NULL for
 * any other sum. */
static loop_value *compare_two_fields(const guard_builder *build, const sym_expr *sum)
{
    loop_function *fn = build->fn;
    if (sum->constant != 0 || sum->terms[0].coefficient == sum->terms[1].coefficient)
        return NULL;
    loop_value *x = lone_field(build, &sum->terms[0]);
    loop_value *y = lone_field(build, &sum->terms[1]);
    if (!x || !y)
        return NULL;
    return loop_binary(fn, LOOP_AND, loop_binary(fn, LOOP_EQ, x, y),
                       loop_with_int(fn, LOOP_NE, x, INT64_MIN));
}

/* A fast path for the common equality of two fields, which takes an instruction or two including
 * the overflow check. NULL for any other atom. */
static loop_value *compare_fields(const guard_builder *build, const sym_atom *atom)
{
    const sym_expr *sum = atom && atom->kind == SYM_EQ ? atom->a.expr : NULL;
    return sum && sum->term_count == 2 && !equate_sizes(build, atom)
               ? compare_two_fields(build, sum)
               : NULL;
}

static loop_value *holds(guard_builder *build, sym condition)
{
    loop_function *fn = build->fn;
    const sym_atom *atom = sym_as_atom(condition);
    loop_value *simple = compare_fields(build, atom);
    if (simple)
        return simple;
    checked_value result = atom ? evaluate_atom(build, atom) : evaluate(build, condition);
    loop_value *is_true = primitive_cast(fn, result.value, DG_BOOL);
    if (result.overflowed->op == LOOP_CONST)
        return is_true;
    return loop_binary(fn, LOOP_AND, is_true, primitive_unary(fn, IR_NOT, result.overflowed));
}

/* The counter of how many consecutive variants, from the first, have the condition. */
static int *run_of(map *runs, sym condition)
{
    void **slot = map_at(scratch(), runs, &condition, sizeof condition);
    if (!*slot)
        *slot = ARENA_NEW(scratch(), int);
    return *slot;
}

/* Returns the conditions that every variant has, and puts each variant's others in `specific`. */
static sym_vec split_off_common(const codegen_guards *guards, sym_vec *specific)
{
    map runs = {0};
    for (int v = 0; v < guards->variant_count; v++) {
        for (int i = 0; i < guards->variants[v].count; i++) {
            int *run = run_of(&runs, guards->variants[v].items[i]);
            *run += *run == v;
        }
    }
    sym_vec common = {0};
    for (int v = 0; v < guards->variant_count; v++) {
        for (int i = 0; i < guards->variants[v].count; i++) {
            sym condition = guards->variants[v].items[i];
            if (*run_of(&runs, condition) < guards->variant_count)
                VEC_PUSH(scratch(), &specific[v], condition);
            else if (v == 0)
                VEC_PUSH(scratch(), &common, condition);
        }
    }
    return common;
}

static void return_if(loop_function *fn, loop_value *condition, int result)
{
    loop_if(fn, condition);
    loop_return(fn, loop_int(fn, DG_INT32, result));
    loop_end(fn);
}

static loop_value *all_hold(guard_builder *build, const sym *conditions, int count)
{
    loop_function *fn = build->fn;
    *build->loads = (map){0};
    loop_value *all = loop_int(fn, DG_BOOL, 1);
    for (int i = 0; i < count; i++)
        all = loop_binary(fn, LOOP_AND, all, holds(build, conditions[i]));
    if (!build->is_batched || all->op == LOOP_CONST)
        return all;
    /* Hide the conjunction, or LLVM would turn it back into a branch for each part. */
    loop_value *hidden = loop_unary(fn, LOOP_OPAQUE, loop_convert(fn, all, DG_INT64));
    return loop_with_int(fn, LOOP_NE, hidden, 0);
}

/* Emits code that returns `number` if the conditions hold. If they always do, emits no return and
 * gives true. */
static bool emit_variant_test(guard_builder *build, const sym_vec *conditions, int number)
{
    int batch = build->is_batched ? BATCH : INT32_MAX;
    int opened = 0;
    int first = 0;
    /* Values computed in a batch's block cannot be used after it ends. */
    map outer_atoms = build->atoms;
    if (conditions->count > batch)
        build->atoms = (map){0};
    for (; conditions->count - first > batch; first += batch, opened++)
        loop_if(build->fn, all_hold(build, &conditions->items[first], batch));
    loop_value *accepts = all_hold(build, conditions->count ? &conditions->items[first] : NULL,
                                   conditions->count - first);
    if (opened == 0 && accepts->op == LOOP_CONST && accepts->bits)
        return true;
    return_if(build->fn, accepts, number);
    for (int i = 0; i < opened; i++)
        loop_end(build->fn);
    if (opened > 0)
        build->atoms = outer_atoms;
    return false;
}

/* Apart from batches, all code is at the top level, so the builder shares each distinct value. */
static llvm_source build_guards(const codegen_guards *guards)
{
    loop_function *fn = loop_function_new(scratch(), DG_INT32);
    guard_builder build = {fn, guards->sources, .inputs = loop_parameter(fn, LOOP_POINTER),
                           .loads = ARENA_NEW(scratch(), map)};
    build.extras = loop_parameter(fn, LOOP_POINTER);
    sym_vec *specific = ARENA_ARRAY(scratch(), sym_vec, guards->variant_count);
    sym_vec common = split_off_common(guards, specific);
    int total = common.count;
    for (int v = 0; v < guards->variant_count; v++)
        total += specific[v].count;
    build.is_batched = total > MAX_BRANCHES;
    for (int first = 0, batch = build.is_batched ? BATCH : 1; first < common.count;
         first += batch) {
        loop_value *all =
            all_hold(&build, &common.items[first], (int)int_min(batch, common.count - first));
        return_if(fn, primitive_unary(fn, IR_NOT, all), -1);
    }
    int fallback = -1;
    for (int v = 0; v < guards->variant_count && fallback < 0; v++)
        fallback = emit_variant_test(&build, &specific[v], v) ? v : -1;
    loop_return(fn, loop_int(fn, DG_INT32, fallback));
    return (llvm_source){RT_ENTRY_NAME, fn};
}

/* With more inputs than this, a call takes far longer than its guards, so they are not
 * optimised. */
#define MAX_OPTIMISED_INPUTS 16

static llvm_compiler *baseline_compiler(const codegen_guards *guards, const char *architecture)
{
    const char *name = strcmp(architecture, "x86_64") == 0 ? "x86-64" : architecture;
    codegen_target target = cpu_target_find(scratch(), name);
    target.machine.skips_optimization = guards->input_count > MAX_OPTIMISED_INPUTS;
    return llvm_compiler_new(scratch(), &target.machine);
}

file_bytes codegen_compile_guards(arena *owner, const codegen_guards *guards,
                                  const char *architecture)
{
    CATCH(frame)
        raise_again();
    llvm_source source = build_guards(guards);
    return llvm_compile(baseline_compiler(guards, architecture), owner, &source, 1,
                        LLVM_OUTPUT_OBJECT);
}

const char *codegen_list_guards(arena *owner, const codegen_guards *guards, bool assembly)
{
    CATCH(frame)
        raise_again();
    llvm_source source = build_guards(guards);
    source.name = "guards";
    return (const char *)llvm_compile(baseline_compiler(guards, RT_ARCHITECTURE), owner, &source, 1,
                                      assembly ? LLVM_OUTPUT_ASSEMBLY : LLVM_OUTPUT_IR)
        .data;
}
