#include "jit/dispatcher.h"

#include <stddef.h>

#include "base/error.h"

/* Restates each variant's conditions on the fields of the call, so that variants share them. */
typedef struct builder {
    arena *owner;
    dispatcher *made;
    sym_env *env;
    VEC(rt_source) sources; /* By symbol id. */
    const plan *plan;       /* That of the variant in hand, like the next. */
    int *slots;
} builder;

static int slot_of(builder *b, const leaf_key *key)
{
    for (int slot = 0; slot < b->made->slots.count; slot++) {
        if (leaf_key_same(&b->made->slots.items[slot], key))
            return slot;
    }
    VEC_PUSH(b->owner, &b->made->slots, *key);
    return b->made->slots.count - 1;
}

static rt_source extra_source(builder *b, extra wanted)
{
    int index = 0;
    while (index < b->made->extras.count &&
           (b->made->extras.items[index].slot != wanted.slot ||
            b->made->extras.items[index].element != wanted.element))
        index++;
    if (index == b->made->extras.count)
        VEC_PUSH(b->owner, &b->made->extras, wanted);
    return (rt_source){-1, (index + 1) * (int)sizeof(int64_t)};
}

static rt_source source_of(builder *b, dim_source field)
{
    int slot = b->slots[field.form];
    if (field.kind == FIELD_ELEMENT)
        return extra_source(b, (extra){slot, field.index});
    size_t array =
        field.kind == FIELD_SIZE ? offsetof(rt_tensor, sizes) : offsetof(rt_tensor, strides);
    return (rt_source){slot, (int)(array + (size_t)field.index * sizeof(int64_t))};
}

static sym loaded(builder *b, rt_source source)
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

static sym field_of(builder *b, int form, field_kind kind, int index)
{
    return loaded(b, source_of(b, (dim_source){form, kind, index}));
}

static sym field_of_dim(const sym_symbol *symbol, void *context)
{
    builder *b = context;
    return loaded(b, source_of(b, b->plan->sources.items[symbol->id]));
}

static void check_equal(sym_vec *checks, sym a, sym b)
{
    sym_conjuncts(scratch(), sym_eq(a, b), checks);
}

/* Strides of axes of size 1 do not matter, nor any of an empty tensor. */
static void check_packed(builder *b, int index, sym_vec *checks)
{
    const input_form *form = &b->plan->forms[index];
    sym packed = sym_const(1);
    sym is_empty = sym_const(0);
    sym stride = sym_const(1);
    for (int place = form->rank - 1; place >= 0; place--) {
        int axis = form->layout == LAYOUT_PERMUTED ? form->order[place] : place;
        sym size = form->size_dims[axis] == NO_DIM ? sym_const(form->fixed_sizes[axis])
                                                   : field_of(b, index, FIELD_SIZE, axis);
        packed = sym_and(packed, sym_or(sym_eq(field_of(b, index, FIELD_STRIDE, axis), stride),
                                        sym_eq(size, sym_const(1))));
        is_empty = sym_or(is_empty, sym_eq(size, sym_const(0)));
        stride = sym_mul(stride, size);
    }
    sym_conjuncts(scratch(), sym_or(packed, is_empty), checks);
}

static void check_form(builder *b, int index, sym_vec *checks)
{
    const input_form *form = &b->plan->forms[index];
    int slot = b->slots[index];
    check_equal(checks, loaded(b, (rt_source){slot, offsetof(rt_tensor, dtype)}),
                sym_const(form->dtype));
    check_equal(checks, loaded(b, (rt_source){slot, offsetof(rt_tensor, rank)}),
                sym_const(form->rank));
    if (form->is_number)
        check_equal(checks, loaded(b, extra_source(b, (extra){slot, -1})), sym_const(1));
    const dim *dims = b->plan->space->dims.items;
    if (form->value_dim != NO_DIM)
        check_equal(checks, field_of(b, index, FIELD_ELEMENT, 0),
                    sym_map(dims[form->value_dim].symbol, field_of_dim, b));
    for (int axis = 0; axis < form->rank; axis++) {
        int id = form->size_dims[axis];
        sym size = id == NO_DIM ? sym_const(form->fixed_sizes[axis]) : dims[id].symbol;
        check_equal(checks, field_of(b, index, FIELD_SIZE, axis), sym_map(size, field_of_dim, b));
    }
    if (form->layout == LAYOUT_CONTIGUOUS || form->layout == LAYOUT_PERMUTED)
        check_packed(b, index, checks);
}

static void check_guards(builder *b, const guard_vec *list, sym_vec *checks)
{
    for (int i = 0; i < list->count; i++)
        sym_conjuncts(scratch(), sym_map(list->items[i].condition, field_of_dim, b), checks);
}

static sym_vec add_variant(builder *b, const variant *added)
{
    b->plan = added->plan;
    b->slots = ARENA_ARRAY(b->owner, int, b->plan->form_count);
    int specials = 0;
    for (int i = 0; i < b->plan->form_count; i++) {
        const input_form *form = &b->plan->forms[i];
        b->slots[i] = slot_of(b, &form->key);
        specials += form->is_number + (form->key.part >= 0);
    }
    /* With the count right and its own all there, the call has no other numbers or parts. */
    sym_vec checks = {0};
    check_equal(&checks, loaded(b, (rt_source){-1, 0}), sym_const(specials));
    for (int i = 0; i < b->plan->form_count; i++)
        check_form(b, i, &checks);
    check_guards(b, &b->plan->space->declared, &checks);
    check_guards(b, &added->guards.kept, &checks);

    rt_source *parameters = ARENA_ARRAY(b->owner, rt_source, added->parameters.count);
    for (int i = 0; i < added->parameters.count; i++)
        parameters[i] = source_of(b, b->plan->sources.items[added->parameters.items[i]]);
    VEC_PUSH(b->owner, &b->made->routes, (route){added, b->slots, parameters});
    return checks;
}

static codegen_guards describe(arena *owner, dispatcher *made, const variant_vec *variants)
{
    builder b = {.owner = owner, .made = made, .env = sym_env_new(scratch())};
    sym_vec *checks = ARENA_ARRAY(scratch(), sym_vec, variants->count);
    for (int i = 0; i < variants->count; i++)
        checks[i] = add_variant(&b, variants->items[i]);
    return (codegen_guards){variants->count, checks, b.sources.items};
}

const dispatcher *dispatcher_new(arena *owner, codegen_session *session,
                                 const variant_vec *variants)
{
    dispatcher *made = ARENA_NEW(owner, dispatcher);
    codegen_guards guards = describe(owner, made, variants);
    made->select = codegen_compile_guards(session, owner, &guards);
    return made;
}

const char *dispatcher_listing(arena *owner, codegen_session *session, const variant_vec *variants,
                               bool assembly)
{
    dispatcher unused = {0};
    codegen_guards guards = describe(scratch(), &unused, variants);
    return codegen_list_guards(session, owner, &guards, assembly);
}

static int64_t count_specials(dg_tensor *const *inputs, int input_count)
{
    int64_t count = 0;
    for (int i = 0; i < input_count; i++) {
        for (int part = 0; inputs[i] && part < inputs[i]->part_count; part++)
            count += 1 + inputs[i]->parts[part].tensor->is_number;
        count += inputs[i] && inputs[i]->is_number;
    }
    return count;
}

void dispatcher_view(const dispatcher *subject, dg_tensor *const *inputs, int input_count,
                     dispatch_view *view)
{
    static const rt_tensor absent = {.dtype = -1};
    int extra_count = subject->extras.count + 1;
    view->tensors = subject->slots.count <= SMALL_CALL
                        ? view->small_tensors
                        : ARENA_ARRAY(scratch(), const rt_tensor *, subject->slots.count);
    view->extras = extra_count <= SMALL_CALL ? view->small_extras
                                             : ARENA_ARRAY(scratch(), int64_t, extra_count);
    for (int slot = 0; slot < subject->slots.count; slot++) {
        const dg_tensor *tensor = arguments_find(inputs, &subject->slots.items[slot]);
        view->tensors[slot] =
            tensor && !tensor->poison && !tensor->value ? &tensor->plain : &absent;
    }
    view->extras[0] = count_specials(inputs, input_count);
    for (int i = 0; i < subject->extras.count; i++) {
        extra wanted = subject->extras.items[i];
        const dg_tensor *tensor = arguments_find(inputs, &subject->slots.items[wanted.slot]);
        view->extras[i + 1] = wanted.element < 0
                                  ? tensor && tensor->is_number
                                  : arguments_element(view->tensors[wanted.slot], wanted.element);
    }
}
