#include "jit/miss.h"

#include <inttypes.h>

#include "base/error.h"

static bool layout_fits(const input_form *form, const rt_tensor *tensor)
{
    if (form->layout == LAYOUT_PERMUTED)
        return is_packed_in_order(tensor, form->order);
    return form->layout != LAYOUT_CONTIGUOUS || rt_tensor_is_contiguous(tensor);
}

static const char *form_mismatch(const input_form *form, const dg_tensor_info *info,
                                 const leaf *given)
{
    const char *name = form->name;
    if (!leaf_key_same(&form->key, &given->key))
        return arena_format(scratch(), "the input is %s, not %s", given->name, name);
    if (given->tensor->is_number != form->is_number)
        return arena_format(scratch(), "%s is a %s", name,
                            form->is_number ? "tensor, not a number" : "number, not a tensor");
    if (given->plain.dtype != form->dtype)
        return arena_format(scratch(), "the dtype of %s is %s, not %s", name,
                            dg_dtype_name(given->tensor->dtype), dg_dtype_name(form->dtype));
    if (given->plain.rank != form->rank)
        return arena_format(scratch(), "the rank of %s is %" PRId64 ", not %d", name,
                            given->plain.rank, form->rank);
    if (!layout_fits(form, &given->plain)) {
        shape strides = shape_of(form->rank, given->tensor->layout.strides);
        return arena_format(scratch(), "the layout of %s, with the strides %s, is not %s", name,
                            shape_text(&strides), info->layout);
    }
    return NULL;
}

static const char *forms_mismatch(const variant *tried, const leaf_vec *leaves)
{
    if (leaves->count != tried->plan->form_count)
        return arena_format(scratch(), "the call has %d tensors, not %d", leaves->count,
                            tried->plan->form_count);
    const char *reason = NULL;
    for (int i = 0; !reason && i < leaves->count; i++)
        reason = form_mismatch(&tried->plan->forms[i], tried->info.inputs[i], &leaves->items[i]);
    return reason;
}

static const char *sizes_mismatch(const variant *tried, const leaf_vec *leaves)
{
    const plan *inputs = tried->plan;
    int64_t *point = sym_point_new(inputs->space->env);
    for (int id = 0; id < inputs->sources.count; id++) {
        dim_source source = inputs->sources.items[id];
        point[id] = dim_source_read(source, &leaves->items[source.form].plain);
    }
    const guard *failed = guards_first_failed(&inputs->space->declared, point);
    if (!failed)
        failed = guards_first_failed(&tried->guards.kept, point);
    if (!failed)
        return "axes that shared a dim have different sizes";
    return arena_format(scratch(), "%s is false at %s", guard_text(failed),
                        sym_values_text(failed->condition, point));
}

const char *miss_reason(const variant_vec *variants, const leaf_vec *leaves)
{
    for (int id = variants->count - 1; id >= 0; id--) {
        if (!forms_mismatch(variants->items[id], leaves))
            return sizes_mismatch(variants->items[id], leaves);
    }
    return forms_mismatch(variants->items[variants->count - 1], leaves);
}
