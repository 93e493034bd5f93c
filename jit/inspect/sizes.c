/* Questions about sizes alone: the dims, their bounds, and which variant would serve them. */
#include "jit/inspect/sizes.h"

#include <string.h>

#include "base/error.h"
#include "guards/verdict/verdict.h"
#include "jit/function/function.h"

typedef struct size_list {
    arena *owner;
    string_vec names;
    VEC(int64_t) sizes;
} size_list;

int sizes_find(const dg_dim_sizes *sizes, const char *name)
{
    for (int i = 0; i < sizes->count; i++) {
        if (strcmp(sizes->dims[i], name) == 0)
            return i;
    }
    return -1;
}

static dg_dim_sizes sizes_in(const size_list *list)
{
    return (dg_dim_sizes){list->names.count, list->names.items, list->sizes.items};
}

static void add_size(size_list *list, const char *name, int64_t size)
{
    dg_dim_sizes known = sizes_in(list);
    if (sizes_find(&known, name) < 0) {
        VEC_PUSH(list->owner, &list->names, arena_strdup(list->owner, name));
        VEC_PUSH(list->owner, &list->sizes, size);
    }
}

static void add_signature(size_list *list, const signature *inputs, bool with_sizes)
{
    for (int id = 0; id < inputs->sources.count; id++) {
        const dim *each = &inputs->space->dims.items[id];
        if (each->mode != DIM_ELEMENT && inputs->sources.items[id].kind != FIELD_STRIDE)
            add_size(list, each->name, with_sizes ? each->example : -1);
    }
}

dg_dim_sizes sizes_of_call(arena *owner, const dg_function *function, dg_tensor *const *inputs)
{
    size_list list = {.owner = owner};
    for (int i = 0; !inputs && i < function->contract.declarations.dims.count; i++)
        add_size(&list, function->contract.declarations.dims.items[i].name, -1);
    if (inputs || arguments_are_described(function->model)) {
        leaf_vec leaves = arguments_flatten(function->model, inputs);
        size_contract contract =
            contract_with_marks(&function->contract, &leaves, function->options.ignore_marks);
        signature_rules rules = {DG_POLICY_DYNAMIC, .makes_contiguous = true,
                                 .skips_unknown_dims = true};
        add_signature(&list, signature_new(scratch(), &contract, &leaves, &rules), inputs != NULL);
    }
    for (int i = 0; !inputs && i < function->variants.count; i++)
        add_signature(&list, function->variants.items[i]->proven.signature, false);
    return sizes_in(&list);
}

dg_status dg_function_dims(dg_function *function, dg_tensor *const *inputs,
                           const dg_dim_sizes **out)
{
    CATCH(frame)
        return error_status();
    function_lock(function);
    EXPECT_NOT_NULL(out);
    dg_dim_sizes sizes = sizes_of_call(scope_arena(), function, inputs);
    *out = ARENA_COPY(scope_arena(), dg_dim_sizes, &sizes, 1);
    return DG_OK;
}

dg_status dg_function_bounds(dg_function *function, const char *name, const dg_dim_bounds **out)
{
    CATCH(frame)
        return error_status();
    function_lock(function);
    EXPECT_NOT_NULL(name);
    EXPECT_NOT_NULL(out);
    const declaration *stated = declarations_find(&function->contract.declarations, name);
    dg_dim_bounds bounds = {0, DG_UNBOUNDED, 1, 0, NULL};
    if (stated && declaration_has_bounds(stated))
        bounds =
            (dg_dim_bounds){stated->min, stated->max, stated->step, stated->size_count,
                            ARENA_COPY(scope_arena(), int64_t, stated->sizes, stated->size_count)};
    if (stated && stated->kind == DECLARED_DERIVED) {
        sym size = space_find_dim(function->declared, name)->symbol;
        (void)sym_minimum(space_domain(function->declared), size, &bounds.min);
        (void)sym_maximum(space_domain(function->declared), size, &bounds.max);
    }
    *out = ARENA_COPY(scope_arena(), dg_dim_bounds, &bounds, 1);
    return DG_OK;
}

void sizes_expect_valid(const dg_dim_sizes *sizes)
{
    EXPECT_NOT_NULL(sizes);
    if (sizes->count < 0)
        raise_error(DG_ERROR_ARGUMENT, "the count of the sizes is negative");
    for (int i = 0; i < sizes->count; i++) {
        EXPECT_NOT_NULL(sizes->dims);
        EXPECT_NOT_NULL(sizes->dims[i]);
        EXPECT_NOT_NULL(sizes->sizes);
        if (sizes_find(sizes, sizes->dims[i]) != i)
            raise_error(DG_ERROR_ARGUMENT, "the sizes give %s twice", sizes->dims[i]);
    }
}

/* Sizes as a point in a space of dims, some of which may be unassigned. */
typedef struct partial_point {
    const space *space;
    int64_t *values;
    bool *is_assigned;
} partial_point;

static partial_point point_in(const space *dims, const dg_dim_sizes *sizes)
{
    partial_point point = {dims, sym_point_new(dims->env),
                           ARENA_ARRAY(scratch(), bool, dims->dims.count)};
    for (int id = 0; id < dims->dims.count; id++) {
        int index = sizes_find(sizes, dims->dims.items[id].name);
        point.is_assigned[id] = index >= 0;
        point.values[id] = index >= 0 ? sizes->sizes[index] : 0;
        if (point.values[id] < sym_range_of(dims->dims.items[id].symbol).min)
            raise_error(DG_ERROR_ARGUMENT, "the size of '%s' is negative", sizes->dims[index]);
    }
    return point;
}

/* The index of the first guard that fails, among those whose dims are all assigned; or -1. */
static int first_failed(const guard_vec *list, const partial_point *point)
{
    for (int i = 0; i < list->count; i++) {
        bool fails = !condition_holds(list->items[i].condition, point->values);
        for (int id = 0; fails && id < point->space->dims.count; id++)
            fails = point->is_assigned[id] ||
                    !sym_uses(list->items[i].condition, sym_symbol_at(point->space->env, id));
        if (fails)
            return i;
    }
    return -1;
}

dg_status dg_function_admits(dg_function *function, const dg_dim_sizes *sizes)
{
    CATCH(frame)
        return error_status();
    function_lock(function);
    sizes_expect_valid(sizes);
    const space *dims = function->declared;
    partial_point point = point_in(dims, sizes);
    int failed = first_failed(&dims->declared, &point);
    if (failed < 0)
        return DG_OK;
    dg_error error = out_of_bounds_error(dims, &dims->declared.items[failed], point.values);
    raise_described(&error);
}

static const dg_guard_info *failed_info(const guard_vec *list, const dg_guard_list *infos,
                                        const partial_point *point)
{
    int index = first_failed(list, point);
    return index < 0 ? NULL : infos->items[index];
}

dg_status dg_function_explain(dg_function *function, const dg_dim_sizes *sizes,
                              const dg_explanation **out)
{
    CATCH(frame)
        return error_status();
    function_lock(function);
    EXPECT_NOT_NULL(out);
    sizes_expect_valid(sizes);
    int count = function->variants.count;
    const dg_guard_info **failed = ARENA_ARRAY(scope_arena(), const dg_guard_info *, count);
    dg_explanation explanation = {-1, NULL, count, failed};
    variant_vec ordered = variants_in_order(&function->variants);
    for (int index = count - 1; index >= 0; index--) {
        const variant *each = ordered.items[index];
        int id = each->info.id;
        partial_point point = point_in(each->proven.signature->space, sizes);
        failed[id] =
            failed_info(&each->proven.signature->space->declared, &each->info.declarations, &point);
        if (!failed[id])
            failed[id] = failed_info(&each->proven.guards.kept, &each->info.guards, &point);
        if (!failed[id]) {
            explanation.variant = id;
            explanation.unmet =
                failed_info(&each->proven.requirements, &each->info.requirements, &point);
        }
    }
    *out = ARENA_COPY(scope_arena(), dg_explanation, &explanation, 1);
    return DG_OK;
}
