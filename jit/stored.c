#include "jit/stored.h"

#include "base/error.h"
#include "symbolic/parse.h"

/* When reading, the place receives a new zeroed struct. */
#define POINTEE(io, type, place) ARCHIVE_ARRAY(io, type, place, (int){1})

#define PASS_VEC(io, type, vec) ARCHIVE_ARRAY(io, type, (vec).items, (vec).count)

static void pass_sizes(archive *io, const int64_t **sizes, int *count)
{
    int64_t *each = archive_array(io, (void *)sizes, count, sizeof *each);
    for (int i = 0; i < *count; i++)
        ARCHIVE_NUMBER(io, each[i]);
}

static void pass_tensor_infos(archive *io, const dg_tensor_info *const **items, int *count)
{
    const dg_tensor_info **list =
        (const dg_tensor_info **)archive_array(io, (void *)items, count, sizeof *list);
    for (int i = 0; i < *count; i++) {
        dg_tensor_info *info = POINTEE(io, dg_tensor_info, list[i]);
        archive_string(io, &info->name);
        ARCHIVE_NUMBER(io, info->has_dtype);
        ARCHIVE_NUMBER(io, info->dtype);
        ARCHIVE_NUMBER(io, info->rank);
        int axes = info->rank < 0 ? 0 : info->rank;
        pass_sizes(io, &info->sizes, &axes);
        archive_strings(io, &info->dims, &axes);
        archive_string(io, &info->layout);
    }
}

void pass_model_info(archive *io, dg_model_info *info)
{
    pass_tensor_infos(io, &info->inputs, &info->input_count);
    pass_tensor_infos(io, &info->outputs, &info->output_count);
    ARCHIVE_NUMBER(io, info->node_count);
    ARCHIVE_NUMBER(io, info->opset);
    ARCHIVE_NUMBER(io, info->weight_bytes);
}

static void pass_declarations(archive *io, declarations *list)
{
    declaration *dims = PASS_VEC(io, declaration, list->dims);
    for (int i = 0; i < list->dims.count; i++) {
        archive_string(io, &dims[i].name);
        ARCHIVE_NUMBER(io, dims[i].kind);
        ARCHIVE_NUMBER(io, dims[i].min);
        ARCHIVE_NUMBER(io, dims[i].max);
        ARCHIVE_NUMBER(io, dims[i].step);
        pass_sizes(io, &dims[i].sizes, &dims[i].size_count);
        archive_string(io, &dims[i].equals);
    }
    const char **assumptions = PASS_VEC(io, const char *, list->assumptions);
    for (int i = 0; i < list->assumptions.count; i++)
        archive_string(io, &assumptions[i]);
    ARCHIVE_NUMBER(io, list->cover);
}

void pass_contract(archive *io, contract *terms)
{
    pass_declarations(io, &terms->declarations);
    marked_axis *axes = PASS_VEC(io, marked_axis, terms->marked_axes);
    for (int i = 0; i < terms->marked_axes.count; i++) {
        archive_string(io, &axes[i].axis);
        archive_string(io, &axes[i].dim);
    }
}

static void pass_form(archive *io, input_form *form)
{
    ARCHIVE_NUMBER(io, form->key.input);
    ARCHIVE_NUMBER(io, form->key.part);
    archive_string(io, &form->key.part_name);
    archive_string(io, &form->name);
    ARCHIVE_NUMBER(io, form->dtype);
    ARCHIVE_NUMBER(io, form->rank);
    ARCHIVE_NUMBER(io, form->is_number);
    ARCHIVE_NUMBER(io, form->value_dim);
    ARCHIVE_NUMBER(io, form->layout);
    for (int axis = 0; axis < form->rank && axis < DG_MAX_RANK; axis++) {
        ARCHIVE_NUMBER(io, form->size_dims[axis]);
        ARCHIVE_NUMBER(io, form->fixed_sizes[axis]);
        ARCHIVE_NUMBER(io, form->order[axis]);
        ARCHIVE_NUMBER(io, form->stride_dims[axis]);
    }
    /* Nothing can be compiled for another layout any more. */
    if (archive_is_reading(io) && form->layout == LAYOUT_CONTIGUOUS)
        form->layout = LAYOUT_COPIED;
}

static void pass_plan(archive *io, arena *owner, plan *inputs)
{
    bool reads = archive_is_reading(io);
    declarations declared = reads ? (declarations){0} : inputs->space->declarations;
    pass_declarations(io, &declared);
    if (reads)
        inputs->space = space_new(owner, &declared);
    input_form *forms = ARCHIVE_ARRAY(io, input_form, inputs->forms, inputs->form_count);
    for (int i = 0; i < inputs->form_count; i++)
        pass_form(io, &forms[i]);
    dim_source *sources = PASS_VEC(io, dim_source, inputs->sources);
    for (int id = 0; id < inputs->sources.count; id++) {
        ARCHIVE_NUMBER(io, sources[id].form);
        ARCHIVE_NUMBER(io, sources[id].kind);
        ARCHIVE_NUMBER(io, sources[id].index);
        dim each = reads ? (dim){0} : inputs->space->dims.items[id];
        archive_string(io, &each.name);
        archive_string(io, &each.where);
        ARCHIVE_NUMBER(io, each.mode);
        ARCHIVE_NUMBER(io, each.example);
        if (reads)
            space_add_dim(inputs->space, each, dim_source_range(sources[id]));
    }
    if (reads)
        space_declare(inputs->space, true);
}

static sym stored_dim(const char *name, void *dims)
{
    const dim *found = space_find_dim(dims, name);
    ENSURE(found);
    return found->symbol;
}

static void pass_guards(archive *io, space *dims, guard_vec *list)
{
    guard *guards = PASS_VEC(io, guard, *list);
    for (int i = 0; i < list->count; i++) {
        const char *source = archive_is_reading(io) ? NULL : sym_text(guards[i].condition);
        archive_string(io, &source);
        /* Parsed when writing too, so that what could not be read back is never saved. */
        sym condition = sym_parse(source, stored_dim, dims);
        if (archive_is_reading(io))
            guards[i].condition = condition;
        ARCHIVE_NUMBER(io, guards[i].kind);
        archive_string(io, &guards[i].where);
        archive_string(io, &guards[i].why);
        archive_string(io, &guards[i].implied_by);
    }
}

static void pass_guard_infos(archive *io, dg_guard_list *list)
{
    const dg_guard_info **items = PASS_VEC(io, const dg_guard_info *, *list);
    for (int i = 0; i < list->count; i++) {
        dg_guard_info *info = POINTEE(io, dg_guard_info, items[i]);
        archive_string(io, &info->expr);
        archive_string(io, &info->where);
        archive_string(io, &info->why);
    }
}

void pass_variant(archive *io, arena *owner, variant *subject)
{
    pass_plan(io, owner, POINTEE(io, plan, subject->plan));
    space *dims = subject->plan->space;
    pass_guards(io, dims, &subject->guards.recorded);
    pass_guards(io, dims, &subject->guards.kept);
    pass_guards(io, dims, &subject->guards.dropped);
    pass_guards(io, dims, &subject->requirements);
    int *parameters = PASS_VEC(io, int, subject->parameters);
    for (int i = 0; i < subject->parameters.count; i++)
        ARCHIVE_NUMBER(io, parameters[i]);

    dg_variant_info *info = &subject->info;
    ARCHIVE_NUMBER(io, info->id);
    pass_tensor_infos(io, &info->outputs, &info->output_count);
    pass_guard_infos(io, &info->assertions);
    pass_guard_infos(io, &info->specialized);
    archive_string(io, &info->reason);
    ARCHIVE_NUMBER(io, info->workspace_bytes);
    ARCHIVE_NUMBER(io, info->output_bytes);
    ARCHIVE_NUMBER(io, info->weight_bytes);
    ARCHIVE_NUMBER(io, info->kernel_count);
    ARCHIVE_NUMBER(io, info->launch_count);
    if (archive_is_reading(io))
        variant_describe_checks(subject);
}
