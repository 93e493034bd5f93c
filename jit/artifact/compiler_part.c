#include "jit/artifact/compiler_part.h"

#include "base/error.h"
#include "runtime/saved.h"
#include "symbolic/parse.h"

static void serialize_declarations(archive *io, declarations *list)
{
    declaration *dims = ARCHIVE_VEC(io, declaration, list->dims);
    for (int i = 0; i < list->dims.count; i++) {
        archive_name(io, &dims[i].name);
        ARCHIVE_INDEX(io, dims[i].kind, DECLARED_FREE + 1);
        ARCHIVE_NUMBER(io, dims[i].min);
        ARCHIVE_NUMBER(io, dims[i].max);
        ARCHIVE_NUMBER(io, dims[i].step);
        archive_sizes(io, &dims[i].sizes, &dims[i].size_count);
        archive_string(io, &dims[i].equals);
        archive_expect(io, dims[i].kind != DECLARED_DERIVED || dims[i].equals);
        if (archive_is_reading(io))
            declaration_normalize(archive_arena(io), &dims[i]);
    }
    const char **assumptions = ARCHIVE_VEC(io, const char *, list->assumptions);
    for (int i = 0; i < list->assumptions.count; i++)
        archive_name(io, &assumptions[i]);
    ARCHIVE_NUMBER(io, list->cover);
}

void serialize_contract(archive *io, size_contract *contract)
{
    serialize_declarations(io, &contract->declarations);
    marked_axis *axes = ARCHIVE_VEC(io, marked_axis, contract->marked_axes);
    for (int i = 0; i < contract->marked_axes.count; i++) {
        archive_name(io, &axes[i].axis);
        archive_name(io, &axes[i].dim);
    }
}

/* The input specs, and the dims' names and sources, are stored in the route. */
static void serialize_signature(archive *io, arena *owner, signature *inputs, const rt_route *route)
{
    bool reads = archive_is_reading(io);
    declarations declared = reads ? (declarations){0} : inputs->space->declarations;
    serialize_declarations(io, &declared);
    if (reads)
        *inputs =
            (signature){.space = space_new(owner, &declared),
                        .spec_count = route->spec_count,
                        .specs = ARENA_COPY(owner, input_spec, route->specs, route->spec_count)};
    for (int id = 0; id < route->dims.count; id++) {
        const rt_dim *plain = &route->dims.items[id];
        dim each = reads ? (dim){.name = plain->name} : inputs->space->dims.items[id];
        archive_string(io, &each.where);
        ARCHIVE_INDEX(io, each.mode, DIM_ELEMENT + 1);
        ARCHIVE_NUMBER(io, each.example);
        if (reads) {
            archive_expect(io, !space_find_dim(inputs->space, each.name));
            VEC_PUSH(owner, &inputs->sources, plain->source);
            space_add_dim(inputs->space, each, dim_source_range(plain->source));
        }
    }
    if (reads)
        space_declare(inputs->space, true);
}

static sym stored_dim(const char *name, void *dims)
{
    const dim *found = space_find_dim(dims, name);
    if (!found)
        raise_at(NULL, DG_ERROR_DAMAGED, "a guard of the artifact names '%s', which is no dim",
                 name);
    return found->symbol;
}

static void serialize_guards(archive *io, space *dims, guard_vec *list)
{
    guard *guards = ARCHIVE_VEC(io, guard, *list);
    for (int i = 0; i < list->count; i++) {
        const char *source = archive_is_reading(io) ? NULL : sym_text(guards[i].condition);
        archive_name(io, &source);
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

static void serialize_guard_infos(archive *io, dg_guard_list *list)
{
    const dg_guard_info **items = ARCHIVE_VEC(io, const dg_guard_info *, *list);
    for (int i = 0; i < list->count; i++) {
        dg_guard_info *info = ARCHIVE_POINTEE(io, dg_guard_info, items[i]);
        archive_name(io, &info->expr);
        archive_string(io, &info->where);
        archive_string(io, &info->why);
    }
}

void serialize_variant(archive *io, arena *owner, variant *subject, const rt_route *route)
{
    serialize_signature(io, owner, ARCHIVE_POINTEE(io, signature, subject->proven.signature),
                        route);
    space *dims = subject->proven.signature->space;
    serialize_guards(io, dims, &subject->proven.guards.recorded);
    serialize_guards(io, dims, &subject->proven.guards.kept);
    serialize_guards(io, dims, &subject->proven.guards.dropped);
    serialize_guards(io, dims, &subject->proven.requirements);
    int *parameters = ARCHIVE_VEC(io, int, subject->parameters);
    for (int i = 0; i < subject->parameters.count; i++)
        ARCHIVE_INDEX(io, parameters[i], route->dims.count);

    ARCHIVE_NUMBER(io, subject->is_for_hot_sizes);

    dg_variant_info *info = &subject->info;
    rt_serialize_tensor_infos(io, &info->outputs, &info->output_count);
    serialize_guard_infos(io, &info->assertions);
    serialize_guard_infos(io, &info->specialized);
    archive_string(io, &info->reason);
    ARCHIVE_NUMBER(io, info->workspace_bytes);
    ARCHIVE_NUMBER(io, info->output_bytes);
    ARCHIVE_NUMBER(io, info->weight_bytes);
    ARCHIVE_NUMBER(io, info->kernel_count);
    ARCHIVE_NUMBER(io, info->launch_count);
    if (archive_is_reading(io)) {
        info->id = route->variant;
        subject->program = route->program;
        subject->write_count = route->write_count;
        subject->writes = route->writes;
        /* The saved specs are already LAYOUT_COPIED wherever a copy is allowed. */
        subject->proven.signature->keeps_layouts = true;
        variant_describe_checks(subject);
    }
}
