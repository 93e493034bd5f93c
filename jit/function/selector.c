#include "jit/function/selector.h"

#include <stddef.h>
#include <string.h>

#include "base/error.h"
#include "codegen/host/steps.h"
#include "runtime/cpu.h"
#include "runtime/loader.h"

/* Rewrites each variant's conditions in terms of the call's fields, so that variants can share
 * checks. */
typedef struct builder {
    arena *owner;
    rt_variant_selector *result;
    bool is_for_saving;
    sym_env *env;
    VEC(rt_source) sources;     /* By symbol id. */
    const signature *signature; /* `signature`, `specs` and `slots` are the current variant's. */
    const input_spec *specs;
    int *slots;

    /* The signature's declarations, converted once for all its variants since they can list many
     * sizes. */
    sym_vec declared_checks;
    rt_condition_vec declared;
} builder;

/* The key's slot, which is added if it is new. The slot `hint` is tried first. */
static int slot_of(builder *b, const leaf_key *key, int hint)
{
    if (hint < b->result->slots.count && leaf_key_same(&b->result->slots.items[hint], key))
        return hint;
    for (int slot = 0; slot < b->result->slots.count; slot++) {
        if (leaf_key_same(&b->result->slots.items[slot], key))
            return slot;
    }
    VEC_PUSH(b->owner, &b->result->slots, *key);
    return b->result->slots.count - 1;
}

static bool is_same_extra(const rt_extra *a, const rt_extra *b)
{
    return a->kind == b->kind && a->slot == b->slot && a->index == b->index;
}

static rt_source extra_source(builder *b, rt_extra wanted)
{
    int index = 0;
    while (index < b->result->extras.count &&
           !is_same_extra(&b->result->extras.items[index], &wanted))
        index++;
    if (index == b->result->extras.count)
        VEC_PUSH(b->owner, &b->result->extras, wanted);
    return (rt_source){-1, index * (int)sizeof(int64_t)};
}

static rt_source source_of(builder *b, dim_source field)
{
    int slot = b->slots[field.spec];
    if (field.kind == FIELD_ELEMENT)
        return extra_source(b, (rt_extra){RT_EXTRA_ELEMENT, slot, field.index});
    size_t array =
        field.kind == FIELD_SIZE ? offsetof(rt_tensor, sizes) : offsetof(rt_tensor, strides);
    return (rt_source){slot, (int)(array + (size_t)field.index * sizeof(int64_t))};
}

/* The symbol for the value that the guard function loads from `source`. */
static sym loaded_symbol(builder *b, rt_source source)
{
    const char *name = source.input < 0
                           ? arena_format(scratch(), "extra%d", source.offset / 8)
                           : arena_format(scratch(), "input%d_%d", source.input, source.offset / 8);
    const sym_symbol *known = sym_find_symbol(b->env, name);
    if (known)
        return known->self;
    VEC_PUSH(scratch(), &b->sources, source);
    bool is_size = source.input >= 0 && source.offset >= (int)offsetof(rt_tensor, sizes);
    return sym_new_backed(b->env, name, is_size ? SIZE_RANGE : ANY_INTEGER, 0);
}

static sym field_of(builder *b, int spec, field_kind kind, int index)
{
    return loaded_symbol(b, source_of(b, (dim_source){spec, kind, index}));
}

static sym field_of_dim(const sym_symbol *symbol, void *context)
{
    builder *b = context;
    return loaded_symbol(b, source_of(b, b->signature->sources.items[symbol->id]));
}

static void add_equality_check(sym_vec *checks, sym a, sym b)
{
    sym_conjuncts(scratch(), sym_eq(a, b), checks);
}

/* Adds the check that the input is dense. The strides of axes of size 1 do not matter, nor do those
 * of an empty tensor. */
static void add_dense_check(builder *b, int index, sym_vec *checks)
{
    const input_spec *spec = &b->specs[index];
    sym packed = sym_const(1);
    sym is_empty = sym_const(0);
    sym stride = sym_const(1);
    for (int position = spec->rank - 1; position >= 0; position--) {
        int axis = spec->layout == LAYOUT_PERMUTED ? spec->order[position] : position;
        sym size = spec->size_dims[axis] == NO_DIM ? sym_const(spec->fixed_sizes[axis])
                                                   : field_of(b, index, FIELD_SIZE, axis);
        packed = sym_and(packed, sym_or(sym_eq(field_of(b, index, FIELD_STRIDE, axis), stride),
                                        sym_eq(size, sym_const(1))));
        is_empty = sym_or(is_empty, sym_eq(size, sym_const(0)));
        stride = sym_mul(stride, size);
    }
    sym_conjuncts(scratch(), sym_or(packed, is_empty), checks);
}

static void add_spec_checks(builder *b, int index, sym_vec *checks)
{
    const input_spec *spec = &b->specs[index];
    int slot = b->slots[index];
    add_equality_check(checks, loaded_symbol(b, (rt_source){slot, offsetof(rt_tensor, dtype)}),
                       sym_const(spec->dtype));
    add_equality_check(checks, loaded_symbol(b, (rt_source){slot, offsetof(rt_tensor, rank)}),
                       sym_const(spec->rank));
    if (spec->is_number)
        add_equality_check(
            checks, loaded_symbol(b, extra_source(b, (rt_extra){RT_EXTRA_IS_NUMBER, slot, 0})),
            sym_const(1));
    const dim *dims = b->signature->space->dims.items;
    if (spec->value_dim != NO_DIM)
        add_equality_check(checks, field_of(b, index, FIELD_ELEMENT, 0),
                           sym_map(dims[spec->value_dim].symbol, field_of_dim, b));
    for (int axis = 0; axis < spec->rank; axis++) {
        int id = spec->size_dims[axis];
        sym size = id == NO_DIM ? sym_const(spec->fixed_sizes[axis]) : dims[id].symbol;
        add_equality_check(checks, field_of(b, index, FIELD_SIZE, axis),
                           sym_map(size, field_of_dim, b));
    }
    if (spec->layout == LAYOUT_CONTIGUOUS || spec->layout == LAYOUT_PERMUTED)
        add_dense_check(b, index, checks);
}

static void add_guard_checks(builder *b, const guard_vec *list, sym_vec *checks)
{
    for (int i = 0; i < list->count; i++)
        sym_conjuncts(scratch(), sym_map(list->items[i].condition, field_of_dim, b), checks);
}

static void add_effect_checks(builder *b, const variant *added, sym_vec *checks)
{
    int route = b->result->routes.count;
    const call_effects *effects = b->is_for_saving ? NULL : added->effects;
    bool has_own_autograd_check =
        effects && (effects->guards_autograd || effects->external_count > b->signature->spec_count);
    rt_extra autograd = {RT_EXTRA_AUTOGRAD, 0, has_own_autograd_check ? route : -1};
    add_equality_check(checks, loaded_symbol(b, extra_source(b, autograd)), sym_const(1));
    if (added->write_count > 0)
        add_equality_check(
            checks, loaded_symbol(b, extra_source(b, (rt_extra){RT_EXTRA_OVERLAPS, 0, route})),
            sym_const(1));
}

/* Adds the route's slots, and returns the conditions under which it is chosen. */
static sym_vec checks_of(builder *b, const variant *added, bool is_new_signature)
{
    int numbers_and_parts = 0;
    for (int i = 0; i < b->signature->spec_count; i++) {
        b->slots[i] = slot_of(b, &b->specs[i].key, i);
        numbers_and_parts += b->specs[i].is_number + (b->specs[i].key.part >= 0);
    }
    /* If the count of scalar numbers and parts of composites matches, and the variant's own are all
     * present, then the call has no others. */
    sym_vec checks = {0};
    add_equality_check(
        &checks,
        loaded_symbol(b, extra_source(b, (rt_extra){.kind = RT_EXTRA_NUMBER_AND_PART_COUNT})),
        sym_const(numbers_and_parts));
    for (int i = 0; i < b->signature->spec_count; i++)
        add_spec_checks(b, i, &checks);
    add_effect_checks(b, added, &checks);
    if (is_new_signature) {
        b->declared_checks = (sym_vec){0};
        add_guard_checks(b, &b->signature->space->declared, &b->declared_checks);
    }
    for (int i = 0; i < b->declared_checks.count; i++)
        VEC_PUSH(scratch(), &checks, b->declared_checks.items[i]);
    add_guard_checks(b, &added->proven.guards.kept, &checks);
    return checks;
}

static rt_condition interpreted_condition(arena *owner, const guard *source)
{
    sym_symbol_vec symbols = {0};
    sym_collect(scratch(), source->condition, &symbols);
    int *dims = ARENA_ARRAY(owner, int, symbols.count);
    step_list list = {.owner = scratch()};
    for (int i = 0; i < symbols.count; i++) {
        dims[i] = symbols.items[i]->id;
        step_define(&list, symbols.items[i], step_leaf(&list, RT_PARAMETER, dims[i]));
    }
    int result = step_size(&list, source->condition);
    return (rt_condition){.text = arena_strdup(owner, guard_text(source)),
                          .where = source->where,
                          .why = source->why,
                          .dim_count = symbols.count,
                          .dims = dims,
                          .step_count = list.steps.count,
                          .steps = ARENA_COPY(owner, rt_step, list.steps.items, list.steps.count),
                          .operands =
                              ARENA_COPY(owner, int, list.operands.items, list.operands.count),
                          .result = result};
}

static rt_condition_vec interpreted_conditions(arena *owner, const guard_vec *list)
{
    rt_condition_vec result = {0};
    for (int i = 0; i < list->count; i++)
        VEC_PUSH(owner, &result, interpreted_condition(owner, &list->items[i]));
    return result;
}

static rt_route route_to(builder *b, const variant *added)
{
    const space *dims = b->signature->space;
    rt_route result = {.variant = added->info.id,
                       .spec_count = b->signature->spec_count,
                       .specs = b->specs,
                       .slots = b->slots,
                       .program = added->program,
                       .captured_count = added->captured_storages.count,
                       .captured_storages = added->captured_storages.items,
                       .output_count = added->info.output_count,
                       .write_count = added->write_count,
                       .writes = added->writes,
                       .effects = added->effects,
                       .declared = b->declared,
                       .guards = interpreted_conditions(b->owner, &added->proven.guards.kept)};
    for (int i = 0; i < added->parameters.count; i++)
        VEC_PUSH(b->owner, &result.parameters,
                 source_of(b, b->signature->sources.items[added->parameters.items[i]]));
    for (int id = 0; id < b->signature->sources.count; id++) {
        const dim *each = &dims->dims.items[id];
        VEC_PUSH(b->owner, &result.dims,
                 (rt_dim){each->name, b->signature->sources.items[id], each->mode == DIM_STRICT});
    }
    return result;
}

static sym_vec add_variant(builder *b, const variant *added)
{
    bool is_new_signature = !b->signature || b->signature != added->proven.signature;
    b->signature = added->proven.signature;
    if (is_new_signature)
        b->declared = interpreted_conditions(b->owner, &b->signature->space->declared);
    input_spec *specs =
        ARENA_COPY(b->owner, input_spec, b->signature->specs, b->signature->spec_count);
    for (int i = 0;
         b->is_for_saving && !b->signature->keeps_layouts && i < b->signature->spec_count; i++)
        specs[i].layout = specs[i].layout == LAYOUT_CONTIGUOUS ? LAYOUT_COPIED : specs[i].layout;
    b->specs = specs;
    b->slots = ARENA_ARRAY(b->owner, int, b->signature->spec_count);
    sym_vec checks = checks_of(b, added, is_new_signature);
    VEC_PUSH(b->owner, &b->result->routes, route_to(b, added));
    return checks;
}

static codegen_guards describe_guard_function(builder *b, const variant_vec *variants)
{
    b->result = ARENA_NEW(b->owner, rt_variant_selector);
    b->env = sym_env_new(scratch());
    sym_vec *checks = ARENA_ARRAY(scratch(), sym_vec, variants->count);
    variant_vec ordered = variants_in_order(variants);
    for (int i = 0; i < ordered.count; i++)
        checks[i] = add_variant(b, ordered.items[i]);
    return (codegen_guards){variants->count, checks, b->sources.items, b->result->slots.count};
}

static rt_variant_selector *build(builder *b, const variant_vec *variants, const char *architecture)
{
    codegen_guards guards = describe_guard_function(b, variants);
    b->result->architecture = architecture;
    b->result->object = codegen_compile_guards(b->owner, &guards, architecture);
    return b->result;
}

static int64_t *fast_path_extras(arena *owner, const rt_variant_selector *selector)
{
    for (int slot = 0; slot < selector->slots.count; slot++)
        if (selector->slots.items[slot].input != slot || selector->slots.items[slot].part >= 0)
            return NULL;
    int64_t *extras = ARENA_ARRAY(owner, int64_t, selector->extras.count);
    for (int i = 0; i < selector->extras.count; i++) {
        const rt_extra *extra = &selector->extras.items[i];
        extras[i] = extra->kind == RT_EXTRA_AUTOGRAD && extra->index < 0;
        if (!extras[i] && extra->kind != RT_EXTRA_NUMBER_AND_PART_COUNT)
            return NULL;
    }
    return extras;
}

const rt_variant_selector *selector_new(arena *owner, const variant_vec *variants)
{
    rt_variant_selector *selector = build(&(builder){.owner = owner}, variants, RT_ARCHITECTURE);
    selector->select = rt_load_guards(owner, selector->object);
    selector->fast_path_extras = fast_path_extras(owner, selector);
    return selector;
}

const rt_variant_selector *selector_to_save(const variant_vec *variants)
{
    const char *needs = rt_program_host(variants->items[0]->program)->cpu_needs;
    return build(&(builder){.owner = scratch(), .is_for_saving = true}, variants,
                 *needs ? arena_strndup(scratch(), needs, strcspn(needs, " ")) : RT_ARCHITECTURE);
}

const char *selector_listing(arena *owner, const variant_vec *variants, bool assembly)
{
    codegen_guards guards = describe_guard_function(&(builder){.owner = scratch()}, variants);
    return codegen_list_guards(owner, &guards, assembly);
}
