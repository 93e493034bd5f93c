#include "guards/inputs/signature.h"

#include <inttypes.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/map.h"

/* One place where a dim appears. */
typedef struct dim_use {
    const char *name;
    dim_source source;
    int *id; /* The spec's field that receives the dim. */
} dim_use;

typedef struct builder {
    signature *result;
    const leaf_vec *leaves;
    const signature_rules *rules;
    VEC(dim_use *) uses;
    map first_uses; /* By name. */
} builder;

/* Unless the tensor is contiguous, `order` receives its axes by decreasing stride. */
static input_layout find_layout(const rt_tensor *tensor, int *order)
{
    if (rt_tensor_is_contiguous(tensor))
        return LAYOUT_CONTIGUOUS;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int index = axis;
        for (; index > 0 && tensor->strides[order[index - 1]] < tensor->strides[axis]; index--)
            order[index] = order[index - 1];
        order[index] = axis;
    }
    return is_contiguous_in_order(tensor, order) ? LAYOUT_PERMUTED : LAYOUT_STRIDED;
}

static void use_dim(builder *b, const char *name, dim_source source, int *id)
{
    *id = NO_DIM;
    if (!name)
        return;
    dim_use *use = ARENA_COPY(scratch(), dim_use, (&(dim_use){name, source, id}), 1);
    VEC_PUSH(scratch(), &b->uses, use);
    void **first = map_at_string(scratch(), &b->first_uses, name);
    *first = *first ? *first : use;
}

static void make_spec(builder *b, const size_contract *contract, int index, bool copies)
{
    const leaf *tensor = &b->leaves->items[index];
    arena *owner = b->result->space->arena;
    input_spec *spec = &b->result->specs[index];
    *spec = (input_spec){.key = tensor->key,
                         .name = arena_strdup(owner, tensor->name),
                         .dtype = (dg_dtype)tensor->plain.dtype,
                         .rank = (int)tensor->plain.rank,
                         .is_number = tensor->is_number};
    spec->key.part_name = arena_strdup(owner, tensor->key.part_name);
    spec->layout = copies ? LAYOUT_COPIED : find_layout(&tensor->plain, spec->order);
    use_dim(b, spec->is_number && !dtype_is_float(spec->dtype) ? spec->name : NULL,
            (dim_source){index, FIELD_ELEMENT, 0}, &spec->value_dim);
    for (int axis = 0; axis < spec->rank; axis++) {
        spec->fixed_sizes[axis] = tensor->plain.sizes[axis];
        use_dim(b, contract_dim_name(contract, tensor, axis), (dim_source){index, FIELD_SIZE, axis},
                &spec->size_dims[axis]);
    }
    for (int axis = 0; axis < spec->rank; axis++) {
        const char *name = arena_format(scratch(), "%s.stride[%d]", spec->name, axis);
        use_dim(b, spec->layout == LAYOUT_STRIDED ? name : NULL,
                (dim_source){index, FIELD_STRIDE, axis}, &spec->stride_dims[axis]);
    }
}

static bool differs_from_earlier(const signature_rules *rules, const char *name, int64_t size)
{
    for (int i = 0; i < rules->earlier.count; i++) {
        const dim *seen = space_find_dim(rules->earlier.items[i]->space, name);
        if (seen && (seen->mode != DIM_STATIC || seen->example != size))
            return true;
    }
    return false;
}

static dim_mode mode_of(const builder *b, const dim_use *use, const declaration *stated,
                        int64_t size)
{
    static const dim_mode declared_modes[] = {
        [DECLARED_RANGE] = DIM_STRICT,  [DECLARED_SET] = DIM_STRICT,
        [DECLARED_DERIVED] = DIM_FREE,  [DECLARED_RELAXED] = DIM_RELAXED,
        [DECLARED_STATIC] = DIM_STATIC, [DECLARED_FREE] = DIM_FREE,
    };
    if (stated)
        return declared_modes[stated->kind];
    /* Result layouts depend on the order of the strides, which symbolic strides would hide. */
    if (use->source.kind == FIELD_STRIDE)
        return b->rules->keeps_layouts ? DIM_STATIC : DIM_FREE;
    if (b->rules->policy == DG_POLICY_DYNAMIC)
        return DIM_FREE;
    bool varies =
        b->rules->policy == DG_POLICY_AUTO && differs_from_earlier(b->rules, use->name, size);
    return varies ? DIM_AUTO : DIM_STATIC;
}

static const dim *add_dim(signature *sig, dim added, dim_source source)
{
    added.where = sig->specs[source.spec].name;
    VEC_PUSH(sig->space->arena, &sig->sources, source);
    return space_add_dim(sig->space, added, dim_source_range(source));
}

_Noreturn static void raise_two_sizes(const builder *b, const dim *known, const dim_use *use,
                                      int64_t size)
{
    dim_source first = b->result->sources.items[sym_as_symbol(known->symbol)->id];
    const char *input = b->result->specs[use->source.spec].name;
    raise_at(input, DG_ERROR_SHAPE,
             "the dim '%s' is %" PRId64 " at %s[%d] but %" PRId64
             " at %s[%d]; if they may differ, declare %s[%d] as a dim of its own",
             known->name, known->example, known->where, first.index, size, input, use->source.index,
             input, use->source.index);
}

/* Adds the use's dim if it is new, and writes its id to the spec. `stated` is the dim's declaration
 * or NULL, and matters only for a new dim. */
static void bind_use(const builder *b, const dim_use *use, const declaration *stated)
{
    int64_t size = dim_source_read(use->source, &b->leaves->items[use->source.spec].plain);
    const dim *known = space_find_dim(b->result->space, use->name);
    if (!known)
        known = add_dim(b->result, (dim){use->name, mode_of(b, use, stated, size), .example = size},
                        use->source);
    if (known->example != size)
        raise_two_sizes(b, known, use, size);
    *use->id = sym_as_symbol(known->symbol)->id;
}

/* Declared dims come first, in the order of their declarations. */
static void bind_uses(const builder *b)
{
    const declarations *declared = &b->result->space->declarations;
    for (int i = 0; i < declared->dims.count; i++) {
        const dim_use *use = map_get_string(&b->first_uses, declared->dims.items[i].name);
        if (use)
            bind_use(b, use, &declared->dims.items[i]);
    }
    for (int k = 0; k < b->uses.count; k++)
        bind_use(b, b->uses.items[k], NULL);
}

signature *signature_new(arena *owner, const size_contract *contract, const leaf_vec *leaves,
                         const signature_rules *rules)
{
    const declarations *declared = &contract->declarations;
    builder b = {.result = ARENA_NEW(owner, signature), .leaves = leaves, .rules = rules};
    b.result->space = space_new(owner, declared);
    b.result->spec_count = leaves->count;
    b.result->specs = ARENA_ARRAY(owner, input_spec, leaves->count);
    /* Strict bounds promise no recompile, so a new layout must not cause one. */
    bool copies = rules->makes_contiguous;
    for (int i = 0; i < declared->dims.count; i++)
        copies = copies || declaration_has_bounds(&declared->dims.items[i]);
    uint8_t *states = ARENA_ARRAY(owner, uint8_t, leaves->count);
    for (int i = 0; i < leaves->count; i++) {
        make_spec(&b, contract, i, copies && !rules->keeps_layouts);
        states[i] = leaves->items[i].autograd_state;
    }
    b.result->autograd_states = states;
    b.result->keeps_layouts = rules->keeps_layouts;
    bind_uses(&b);
    space_declare(b.result->space, rules->skips_unknown_dims);
    return b.result;
}

signature *signature_static_at(arena *owner, const signature *general, const int64_t *sizes,
                               int count)
{
    signature *result = ARENA_COPY(owner, signature, general, 1);
    result->space = space_new(owner, &general->space->declarations);
    result->sources = (__typeof__(result->sources)){0};
    for (int id = 0; id < count; id++) {
        dim each = general->space->dims.items[id];
        each.mode = DIM_STATIC;
        each.example = sizes[id];
        VEC_PUSH(owner, &result->sources, general->sources.items[id]);
        space_add_dim(result->space, each, dim_source_range(general->sources.items[id]));
    }
    space_declare(result->space, true);
    for (int i = 0; i < result->space->static_equalities.count; i++)
        result->space->static_equalities.items[i].why = "calls often have this size";
    return result;
}

const dim *signature_element_dim(signature *sig, int spec, int position, int64_t example)
{
    for (int id = 0; id < sig->sources.count; id++) {
        dim_source source = sig->sources.items[id];
        if (source.spec == spec && source.kind == FIELD_ELEMENT && source.index == position)
            return &sig->space->dims.items[id];
    }
    const char *name = arena_format(scratch(), "%s.value[%d]", sig->specs[spec].name, position);
    while (space_find_dim(sig->space, name))
        name = arena_format(scratch(), "%s'", name);
    return add_dim(sig, (dim){name, DIM_ELEMENT, .example = example},
                   (dim_source){spec, FIELD_ELEMENT, position});
}

void signature_resize_leaves(const signature *sig, leaf_vec *leaves)
{
    for (int i = 0; i < sig->spec_count; i++) {
        const input_spec *spec = &sig->specs[i];
        int64_t sizes[DG_MAX_RANK] = {0};
        for (int axis = 0; axis < spec->rank; axis++) {
            int id = spec->size_dims[axis];
            sizes[axis] =
                id == NO_DIM ? spec->fixed_sizes[axis] : sig->space->dims.items[id].example;
        }
        leaves->items[i].plain = rt_tensor_describe(spec->dtype, spec->rank, sizes);
    }
}
