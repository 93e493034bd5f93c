#include "jit/prove/plan.h"

#include <inttypes.h>

#include "base/dtype.h"
#include "base/error.h"
#include "base/map.h"
#include "frontend/tensor/history.h"

/* One place where a dim appears. */
typedef struct dim_use {
    const char *name;
    dim_source source;
    int *id; /* The form's field that receives the dim. */
} dim_use;

typedef struct planner {
    plan *made;
    const leaf_vec *leaves;
    const plan_rules *rules;
    VEC(dim_use *) uses;
    map first_uses; /* By name. */
} planner;

static input_layout find_layout(const rt_tensor *tensor, int *order)
{
    if (rt_tensor_is_contiguous(tensor))
        return LAYOUT_CONTIGUOUS;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int place = axis;
        for (; place > 0 && tensor->strides[order[place - 1]] < tensor->strides[axis]; place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
    return is_packed_in_order(tensor, order) ? LAYOUT_PERMUTED : LAYOUT_STRIDED;
}

static void use_dim(planner *p, const char *name, dim_source source, int *id)
{
    *id = NO_DIM;
    if (!name)
        return;
    dim_use *use = ARENA_COPY(scratch(), dim_use, (&(dim_use){name, source, id}), 1);
    VEC_PUSH(scratch(), &p->uses, use);
    void **first = map_at_string(scratch(), &p->first_uses, name);
    *first = *first ? *first : use;
}

static void make_form(planner *p, const contract *terms, int index, bool copies)
{
    const leaf *tensor = &p->leaves->items[index];
    arena *owner = p->made->space->arena;
    input_form *form = &p->made->forms[index];
    *form = (input_form){.key = tensor->key,
                         .name = arena_strdup(owner, tensor->name),
                         .dtype = (dg_dtype)tensor->plain.dtype,
                         .rank = (int)tensor->plain.rank,
                         .is_number = tensor->tensor && tensor->tensor->is_number};
    form->key.part_name = arena_strdup(owner, tensor->key.part_name);
    form->layout = copies ? LAYOUT_COPIED : find_layout(&tensor->plain, form->order);
    use_dim(p, form->is_number && !dtype_is_float(form->dtype) ? form->name : NULL,
            (dim_source){index, FIELD_ELEMENT, 0}, &form->value_dim);
    for (int axis = 0; axis < form->rank; axis++) {
        form->fixed_sizes[axis] = tensor->plain.sizes[axis];
        use_dim(p, contract_dim_name(terms, tensor, axis), (dim_source){index, FIELD_SIZE, axis},
                &form->size_dims[axis]);
    }
    for (int axis = 0; axis < form->rank; axis++) {
        const char *name = arena_format(scratch(), "%s.stride[%d]", form->name, axis);
        use_dim(p, form->layout == LAYOUT_STRIDED ? name : NULL,
                (dim_source){index, FIELD_STRIDE, axis}, &form->stride_dims[axis]);
    }
}

static bool has_changed(const plan_rules *rules, const char *name, int64_t size)
{
    for (int i = 0; i < rules->earlier_count; i++) {
        const dim *seen = space_find_dim(rules->earlier[i]->space, name);
        if (seen && (seen->mode != DIM_STATIC || seen->example != size))
            return true;
    }
    return false;
}

static dim_mode mode_of(const planner *p, const dim_use *use, const declaration *stated,
                        int64_t size)
{
    static const dim_mode declared_modes[] = {
        [DECLARED_RANGE] = DIM_STRICT,  [DECLARED_SET] = DIM_STRICT,
        [DECLARED_DERIVED] = DIM_FREE,  [DECLARED_RELAXED] = DIM_RELAXED,
        [DECLARED_STATIC] = DIM_STATIC, [DECLARED_FREE] = DIM_FREE,
    };
    if (stated)
        return declared_modes[stated->kind];
    /* The layouts of results follow the order of strides, which symbols would not show. */
    if (use->source.kind == FIELD_STRIDE)
        return p->rules->keeps_layouts ? DIM_STATIC : DIM_FREE;
    if (p->rules->policy == DG_POLICY_DYNAMIC)
        return DIM_FREE;
    bool varies = p->rules->policy == DG_POLICY_AUTO && has_changed(p->rules, use->name, size);
    return varies ? DIM_AUTO : DIM_STATIC;
}

static const dim *add_dim(plan *subject, dim added, dim_source source)
{
    added.where = subject->forms[source.form].name;
    VEC_PUSH(subject->space->arena, &subject->sources, source);
    return space_add_dim(subject->space, added, dim_source_range(source));
}

_Noreturn static void raise_two_sizes(const planner *p, const dim *known, const dim_use *use,
                                      int64_t size)
{
    dim_source first = p->made->sources.items[sym_as_symbol(known->symbol)->id];
    const char *input = p->made->forms[use->source.form].name;
    raise_at(input, DG_ERROR_SHAPE,
             "the dim '%s' is %" PRId64 " at %s[%d] but %" PRId64
             " at %s[%d]; if they may differ, declare %s[%d] as a dim of its own",
             known->name, known->example, known->where, first.index, size, input, use->source.index,
             input, use->source.index);
}

/* `stated` matters only for a dim's first use. */
static void bind_use(const planner *p, const dim_use *use, const declaration *stated)
{
    int64_t size = dim_source_read(use->source, &p->leaves->items[use->source.form].plain);
    const dim *known = space_find_dim(p->made->space, use->name);
    if (!known)
        known = add_dim(p->made, (dim){use->name, mode_of(p, use, stated, size), .example = size},
                        use->source);
    if (known->example != size)
        raise_two_sizes(p, known, use, size);
    *use->id = sym_as_symbol(known->symbol)->id;
}

/* Declared dims come first, in the order of their declarations. */
static void bind_uses(const planner *p)
{
    const declarations *declared = &p->made->space->declarations;
    for (int i = 0; i < declared->dims.count; i++) {
        const dim_use *use = map_get_string(&p->first_uses, declared->dims.items[i].name);
        if (use)
            bind_use(p, use, &declared->dims.items[i]);
    }
    for (int k = 0; k < p->uses.count; k++)
        bind_use(p, p->uses.items[k], NULL);
}

plan *plan_new(arena *owner, const contract *terms, const leaf_vec *leaves, const plan_rules *rules)
{
    const declarations *declared = &terms->declarations;
    planner p = {.made = ARENA_NEW(owner, plan), .leaves = leaves, .rules = rules};
    p.made->space = space_new(owner, declared);
    p.made->form_count = leaves->count;
    p.made->forms = ARENA_ARRAY(owner, input_form, leaves->count);
    /* Strict bounds promise no recompile, so a new layout must not cause one. */
    bool copies = rules->copies_layouts;
    for (int i = 0; i < declared->dims.count; i++)
        copies = copies || declaration_has_bounds(&declared->dims.items[i]);
    uint8_t *states = ARENA_ARRAY(owner, uint8_t, leaves->count);
    for (int i = 0; i < leaves->count; i++) {
        make_form(&p, terms, i, copies && !rules->keeps_layouts);
        states[i] = leaves->items[i].tensor ? history_state_of(leaves->items[i].tensor) : 0;
    }
    p.made->states = states;
    p.made->keeps_layouts = rules->keeps_layouts;
    bind_uses(&p);
    space_declare(p.made->space, rules->skips_unknown_dims);
    return p.made;
}

const dim *plan_element_dim(plan *subject, int form, int position, int64_t example)
{
    for (int id = 0; id < subject->sources.count; id++) {
        dim_source source = subject->sources.items[id];
        if (source.form == form && source.kind == FIELD_ELEMENT && source.index == position)
            return &subject->space->dims.items[id];
    }
    const char *name = arena_format(scratch(), "%s.value[%d]", subject->forms[form].name, position);
    while (space_find_dim(subject->space, name))
        name = arena_format(scratch(), "%s'", name);
    return add_dim(subject, (dim){name, DIM_ELEMENT, .example = example},
                   (dim_source){form, FIELD_ELEMENT, position});
}

void plan_resize_leaves(const plan *subject, leaf_vec *leaves)
{
    for (int i = 0; i < subject->form_count; i++) {
        const input_form *form = &subject->forms[i];
        int64_t sizes[DG_MAX_RANK] = {0};
        for (int axis = 0; axis < form->rank; axis++) {
            int id = form->size_dims[axis];
            sizes[axis] =
                id == NO_DIM ? form->fixed_sizes[axis] : subject->space->dims.items[id].example;
        }
        leaves->items[i].plain = rt_tensor_describe(form->dtype, form->rank, sizes);
    }
}
