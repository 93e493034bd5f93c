#include "guards/space/space.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/text.h"
#include "symbolic/parse.h"

space *space_new(arena *owner, const declarations *declared)
{
    space *result = ARENA_NEW(owner, space);
    result->arena = owner;
    result->env = sym_env_new(owner);
    result->declarations = declarations_copy(owner, declared);
    return result;
}

dim *space_add_dim(space *dims, dim added, sym_range range)
{
    added.name = arena_strdup(dims->arena, added.name);
    added.where = arena_strdup(dims->arena, added.where);
    added.symbol = sym_new_backed(dims->env, added.name, range, added.example);
    VEC_PUSH(dims->arena, &dims->dims, added);
    return &dims->dims.items[dims->dims.count - 1];
}

dim *space_find_dim(const space *dims, const char *name)
{
    const sym_symbol *symbol = sym_find_symbol(dims->env, name);
    return symbol ? &dims->dims.items[symbol->id] : NULL;
}

_Noreturn static void raise_unknown_dim(const space *dims, const char *name)
{
    text known = {.owner = scratch()};
    for (int i = 0; i < dims->dims.count; i++) {
        text_separate(&known, ", ");
        text_add(&known, dims->dims.items[i].name);
    }
    raise_at(NULL, DG_ERROR_DECLARATION, "there is no dim named '%s'; %s%s", name,
             known.length ? "the dims are " : "every size of the inputs is fixed",
             text_string(&known));
}

typedef enum unknown_name {
    UNKNOWN_IS_ERROR,
    UNKNOWN_IS_SKIPPED,
    UNKNOWN_IS_ADDED,
} unknown_name;

typedef struct name_resolver {
    space *dims;
    unknown_name unknown;
    bool met_unknown;
} name_resolver;

static sym resolve(const char *name, void *context)
{
    name_resolver *resolver = context;
    const dim *found = space_find_dim(resolver->dims, name);
    if (!found && resolver->unknown == UNKNOWN_IS_ADDED)
        found = space_add_dim(resolver->dims, (dim){name, .mode = DIM_FREE}, SIZE_RANGE);
    if (!found && resolver->unknown == UNKNOWN_IS_ERROR)
        raise_unknown_dim(resolver->dims, name);
    resolver->met_unknown |= !found;
    return found ? found->symbol : sym_const(1);
}

static const char *range_text(const declaration *range)
{
    const char *name = sym_quote_name(range->name);
    text out = {.owner = scratch()};
    if (range->max == DG_UNBOUNDED)
        text_format(&out, "%s >= %" PRId64, name, range->min);
    else
        text_format(&out, "%" PRId64 " <= %s <= %" PRId64, range->min, name, range->max);
    if (range->step != 1)
        text_format(&out, " and %s %% %" PRId64 " == %" PRId64, name, range->step,
                    range->min % range->step);
    return text_string(&out);
}

static void add_declared(const name_resolver *resolver, guard added)
{
    space *dims = resolver->dims;
    added.why = arena_strdup(dims->arena, added.why);
    added.text = arena_strdup(dims->arena, added.text);
    if (!resolver->met_unknown)
        VEC_PUSH(dims->arena, &dims->declared, added);
}

static void declare_dim(name_resolver *resolver, const declaration *stated)
{
    sym size = resolve(stated->name, resolver);
    if (resolver->met_unknown || stated->kind >= DECLARED_RELAXED)
        return;
    guard added = {.dim = stated->name,
                   .where = space_find_dim(resolver->dims, stated->name)->where,
                   .why = arena_format(scratch(), "declared as %s", declaration_text(stated))};
    if (stated->kind == DECLARED_DERIVED) {
        sym value = sym_parse(stated->equals, resolve, resolver);
        added.condition = sym_eq(size, value);
        added.text = arena_format(scratch(), sym_is_condition(value) ? "%s == (%s)" : "%s == %s",
                                  sym_quote_name(stated->name), sym_text(value));
        if (!resolver->met_unknown && (!value.expr || space_is_strict(resolver->dims, value)))
            space_find_dim(resolver->dims, stated->name)->mode = DIM_STRICT;
    } else {
        added.condition = declaration_condition(stated, size);
        added.text =
            stated->kind == DECLARED_RANGE ? range_text(stated) : sym_text(added.condition);
    }
    add_declared(resolver, added);
}

static void declare_all(space *dims, unknown_name unknown)
{
    const declarations *list = &dims->declarations;
    for (int i = 0; i < list->dims.count; i++)
        declare_dim(&(name_resolver){dims, unknown, false}, &list->dims.items[i]);
    for (int i = 0; i < list->assumptions.count; i++) {
        name_resolver resolver = {dims, unknown, false};
        const char *source = list->assumptions.items[i];
        sym value = sym_parse(source, resolve, &resolver);
        add_declared(&resolver, (guard){.condition = sym_and(value, sym_const(1)),
                                        .why = arena_format(scratch(), "assumed as %s", source),
                                        .text = source});
    }
}

void space_declare(space *dims, bool skips_unknown)
{
    declare_all(dims, skips_unknown ? UNKNOWN_IS_SKIPPED : UNKNOWN_IS_ERROR);
    for (int i = 0; i < dims->dims.count; i++) {
        const dim *each = &dims->dims.items[i];
        if (each->mode != DIM_STATIC)
            continue;
        bool is_declared = declarations_find(&dims->declarations, each->name) != NULL;
        guard equality = {.condition = sym_eq(each->symbol, sym_const(each->example)),
                          .where = each->where,
                          .why = is_declared ? "the dim is declared static"
                                             : "the policy compiles for the size that it sees"};
        VEC_PUSH(dims->arena, &dims->static_equalities, equality);
    }
}

void space_declare_adding_dims(space *dims)
{
    declare_all(dims, UNKNOWN_IS_ADDED);
}

space *space_of_declarations(arena *owner, const declarations *declared)
{
    space *result = space_new(owner, declared);
    for (int i = 0; i < declared->dims.count; i++) {
        const declaration *stated = &declared->dims.items[i];
        dim added = {stated->name, .mode = declaration_has_bounds(stated) ? DIM_STRICT : DIM_FREE};
        space_add_dim(result, added, SIZE_RANGE);
    }
    space_declare_adding_dims(result);
    return result;
}

void space_expect_satisfiable(const space *dims)
{
    if (sym_solve(guards_all(&dims->declared), NULL) != SYM_NEVER)
        return;
    /* The error lists a minimal unsatisfiable subset of the declarations. */
    guard_vec core = {0};
    guards_append(scratch(), &core, &dims->declared);
    text list = {.owner = scratch()};
    for (int i = 0; i < core.count; i++) {
        sym condition = core.items[i].condition;
        core.items[i].condition = sym_const(1);
        if (sym_solve(guards_all(&core), NULL) == SYM_NEVER)
            continue;
        core.items[i].condition = condition;
        text_separate(&list, "; ");
        text_add(&list, core.items[i].why);
    }
    raise_at(NULL, DG_ERROR_DECLARATION, "no sizes satisfy what is %s", text_string(&list));
}

sym space_domain(const space *dims)
{
    return sym_and(guards_all(&dims->declared), guards_all(&dims->static_equalities));
}

int64_t *space_example(const space *dims)
{
    int64_t *point = sym_point_new(dims->env);
    for (int i = 0; i < dims->dims.count; i++)
        point[i] = dims->dims.items[i].example;
    return point;
}

void space_set_example(space *dims, const int64_t *sizes, int count)
{
    for (int i = 0; i < count; i++)
        dims->dims.items[i].example = sizes[i];
}

sym_answer space_first(const space *dims, sym condition, int64_t **point)
{
    sym_symbol_vec order = {0};
    for (int i = 0; i < dims->dims.count; i++) {
        if (dims->dims.items[i].mode == DIM_STRICT)
            VEC_PUSH(scratch(), &order, sym_as_symbol(dims->dims.items[i].symbol));
    }
    sym_collect(scratch(), condition, &order);
    *point = space_example(dims);
    return sym_solve_first(condition, &order, *point);
}

static int count_dims(const space *dims, sym condition, dim_mode mode, int *total)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), condition, &symbols);
    int count = 0;
    for (int i = 0; i < symbols.count; i++)
        count += dims->dims.items[symbols.items[i]->id].mode == mode;
    *total = symbols.count;
    return count;
}

int space_count_dims(const space *dims, sym condition, dim_mode mode)
{
    int total = 0;
    return count_dims(dims, condition, mode, &total);
}

bool space_is_strict(const space *dims, sym condition)
{
    int total = 0;
    int strict = count_dims(dims, condition, DIM_STRICT, &total);
    return strict > 0 && strict + space_count_dims(dims, condition, DIM_STATIC) == total;
}

bool space_has_strict_dims(const space *dims)
{
    for (int i = 0; i < dims->dims.count; i++) {
        if (dims->dims.items[i].mode == DIM_STRICT)
            return true;
    }
    return false;
}

static sym import_symbol(const sym_symbol *symbol, void *context)
{
    space *dims = context;
    const dim *found = space_find_dim(dims, symbol->name);
    if (!found) {
        bool is_signed = sym_range_of(symbol->self).min < 0;
        found = space_add_dim(dims, (dim){symbol->name, .mode = DIM_FREE},
                              is_signed ? ANY_INTEGER : SIZE_RANGE);
    }
    return found->symbol;
}

sym space_import(space *dims, sym foreign)
{
    return sym_map(foreign, import_symbol, dims);
}

void space_import_all(space *dims, sym *foreign, int count)
{
    sym_map_all(foreign, count, import_symbol, dims);
}

void space_describe_point(const space *dims, sym condition, const int64_t *point, dg_error *error)
{
    const char **names = ARENA_ARRAY(scratch(), const char *, dims->dims.count);
    int64_t *sizes = ARENA_ARRAY(scratch(), int64_t, dims->dims.count);
    int count = 0;
    for (int i = 0; i < dims->dims.count; i++) {
        const dim *each = &dims->dims.items[i];
        if (each->mode == DIM_STRICT || sym_uses(condition, sym_as_symbol(each->symbol))) {
            names[count] = each->name;
            sizes[count++] = point[i];
        }
    }
    error->counterexample_count = count;
    error->counterexample_dims = names;
    error->counterexample_sizes = sizes;
}
