#include "runtime/saved.h"

#include <string.h>

#include "runtime/cpu.h"
#include "runtime/custom/registry.h"
#include "runtime/device.h"
#include "runtime/image.h"
#include "runtime/loader.h"
#include "runtime/workspace.h"

static bool is_valid_index(int64_t index, int64_t count)
{
    return index >= 0 && index < count;
}

static void serialize_tensor_info(archive *io, dg_tensor_info *info)
{
    archive_name(io, &info->name);
    ARCHIVE_NUMBER(io, info->has_dtype);
    ARCHIVE_NUMBER(io, info->dtype);
    ARCHIVE_NUMBER(io, info->rank);
    int axes = info->rank < 0 ? 0 : info->rank;
    int counts[] = {axes, axes};
    archive_sizes(io, &info->sizes, &counts[0]);
    archive_strings(io, &info->dims, &counts[1]);
    archive_string(io, &info->layout);
    archive_expect(io, counts[0] == axes && counts[1] == axes && dg_dtype_size(info->dtype) > 0);
}

void rt_serialize_tensor_infos(archive *io, const dg_tensor_info *const **items, int *count)
{
    const dg_tensor_info **list =
        (const dg_tensor_info **)archive_array(io, (void *)items, count, sizeof *list);
    for (int i = 0; i < *count; i++)
        serialize_tensor_info(io, ARCHIVE_POINTEE(io, dg_tensor_info, list[i]));
}

void rt_serialize_model_info(archive *io, dg_model_info *info)
{
    rt_serialize_tensor_infos(io, &info->inputs, &info->input_count);
    rt_serialize_tensor_infos(io, &info->outputs, &info->output_count);
    ARCHIVE_NUMBER(io, info->node_count);
    ARCHIVE_NUMBER(io, info->opset);
    ARCHIVE_NUMBER(io, info->weight_bytes);
    archive_strings(io, &info->custom_ops, &info->custom_op_count);
    for (int i = 0; i < info->custom_op_count; i++)
        archive_expect(io, info->custom_ops[i] != NULL);
    rt_ops_expect_defined(info->custom_ops, info->custom_op_count);
}

static void serialize_key(archive *io, leaf_key *key)
{
    ARCHIVE_NUMBER(io, key->input);
    ARCHIVE_NUMBER(io, key->part);
    if (key->part >= 0)
        archive_name(io, &key->part_name);
}

static void serialize_dim_id(archive *io, int *id, const rt_route *route)
{
    ARCHIVE_NUMBER(io, *id);
    archive_expect(io, *id == NO_DIM || is_valid_index(*id, route->dims.count));
}

static void serialize_spec(archive *io, input_spec *spec, const rt_route *route)
{
    serialize_key(io, &spec->key);
    archive_name(io, &spec->name);
    ARCHIVE_NUMBER(io, spec->dtype);
    ARCHIVE_INDEX(io, spec->rank, DG_MAX_RANK + 1);
    ARCHIVE_NUMBER(io, spec->is_number);
    serialize_dim_id(io, &spec->value_dim, route);
    ARCHIVE_INDEX(io, spec->layout, LAYOUT_STRIDED + 1);
    for (int axis = 0; axis < spec->rank; axis++) {
        serialize_dim_id(io, &spec->size_dims[axis], route);
        ARCHIVE_NUMBER(io, spec->fixed_sizes[axis]);
        ARCHIVE_INDEX(io, spec->order[axis], spec->rank);
        serialize_dim_id(io, &spec->stride_dims[axis], route);
    }
}

static void serialize_inputs(archive *io, rt_route *route, const rt_variant_selector *selector)
{
    rt_dim *dims = ARCHIVE_VEC(io, rt_dim, route->dims);
    input_spec *specs = ARCHIVE_ARRAY(io, input_spec, route->specs, route->spec_count);
    for (int i = 0; i < route->spec_count; i++)
        serialize_spec(io, &specs[i], route);
    int slot_count = route->spec_count;
    archive_indices(io, &route->slots, &slot_count, selector->slots.count);
    archive_expect(io, slot_count == route->spec_count);
    for (int id = 0; id < route->dims.count; id++) {
        dim_source *source = &dims[id].source;
        archive_name(io, &dims[id].name);
        ARCHIVE_INDEX(io, source->spec, route->spec_count);
        ARCHIVE_INDEX(io, source->kind, FIELD_ELEMENT + 1);
        ARCHIVE_INDEX(io, source->index,
                      source->kind == FIELD_ELEMENT ? INT32_MAX : specs[source->spec].rank);
        ARCHIVE_NUMBER(io, dims[id].is_strict);
    }
}

static void serialize_conditions(archive *io, rt_condition_vec *list, const rt_route *route)
{
    rt_condition *conditions = ARCHIVE_VEC(io, rt_condition, *list);
    for (int i = 0; i < list->count; i++) {
        rt_condition *condition = &conditions[i];
        archive_name(io, &condition->text);
        archive_string(io, &condition->where);
        archive_string(io, &condition->why);
        archive_indices(io, &condition->dims, &condition->dim_count, route->dims.count);
        rt_serialize_steps(io, &condition->steps, &condition->step_count, &condition->operands);
        ARCHIVE_INDEX(io, condition->result, condition->step_count);
    }
}

static void serialize_writes(archive *io, rt_route *route)
{
    ARCHIVE_NUMBER(io, route->output_count);
    rt_write *writes = ARCHIVE_ARRAY(io, rt_write, route->writes, route->write_count);
    archive_expect(io, route->write_count == 0 || route->write_count == route->spec_count);
    for (int i = 0; i < route->write_count; i++) {
        ARCHIVE_NUMBER(io, writes[i].count);
        ARCHIVE_NUMBER(io, writes[i].result);
        ARCHIVE_NUMBER(io, writes[i].part_count);
        ARCHIVE_INDEX(io, writes[i].group, i + 1);
        ARCHIVE_NUMBER(io, writes[i].distance);
    }
}

/* Everything but the route's program. */
static void serialize_route(archive *io, rt_route *route, const rt_variant_selector *selector)
{
    ARCHIVE_INDEX(io, route->variant, selector->routes.count);
    serialize_inputs(io, route, selector);
    serialize_writes(io, route);
    rt_source *parameters = ARCHIVE_VEC(io, rt_source, route->parameters);
    for (int i = 0; i < route->parameters.count; i++) {
        ARCHIVE_NUMBER(io, parameters[i].input);
        ARCHIVE_NUMBER(io, parameters[i].offset);
    }
    serialize_conditions(io, &route->declared, route);
    serialize_conditions(io, &route->guards, route);
}

static void serialize_selector(archive *io, rt_variant_selector *selector)
{
    archive_name(io, &selector->architecture);
    archive_blob(io, (const void **)&selector->object.data, &selector->object.size);
    leaf_key *slots = ARCHIVE_VEC(io, leaf_key, selector->slots);
    for (int i = 0; i < selector->slots.count; i++)
        serialize_key(io, &slots[i]);
    rt_extra *extras = ARCHIVE_VEC(io, rt_extra, selector->extras);
    for (int i = 0; i < selector->extras.count; i++) {
        ARCHIVE_INDEX(io, extras[i].kind, RT_EXTRA_AUTOGRAD + 1);
        ARCHIVE_NUMBER(io, extras[i].slot);
        ARCHIVE_NUMBER(io, extras[i].index);
    }
    rt_route *routes = ARCHIVE_VEC(io, rt_route, selector->routes);
    archive_expect(io, selector->routes.count > 0);
    for (int i = 0; i < selector->routes.count; i++)
        serialize_route(io, &routes[i], selector);
}

void rt_variant_selector_write(archive *io, const rt_variant_selector *selector)
{
    rt_variant_selector copy = *selector;
    serialize_selector(io, &copy);
    for (int i = 0; i < copy.routes.count; i++)
        rt_program_write(io, copy.routes.items[i].program);
}

const rt_variant_selector *rt_variant_selector_read(archive *io, arena *owner,
                                                    const dg_model_info *model)
{
    rt_variant_selector *result = ARENA_NEW(owner, rt_variant_selector);
    serialize_selector(io, result);
    for (int i = 0; i < result->slots.count; i++)
        archive_expect(io, is_valid_index(result->slots.items[i].input, model->input_count));
    rt_image_reader reader = {.owner = owner,
                              .buffer_pool = rt_buffer_defer(owner, rt_buffer_pool_new())};
    bool *has_route = ARENA_ARRAY(owner, bool, result->routes.count);
    for (int i = 0; i < result->routes.count; i++) {
        rt_route *route = &result->routes.items[i];
        archive_expect(io, !has_route[route->variant]);
        has_route[route->variant] = true;
        route->program = rt_program_read(io, &reader);
        rt_program_defer(owner, route->program);
        int results = rt_program_host(route->program)->output_count;
        archive_expect(io, route->output_count == model->output_count &&
                               route->output_count <= results);
        for (int k = 0; k < route->write_count; k++)
            archive_expect(io, is_valid_index(route->writes[k].result, results) &&
                                   is_valid_index(route->writes[k].part_count,
                                                  results - route->writes[k].result));
    }
    if (strcmp(result->architecture, RT_ARCHITECTURE) == 0)
        result->select = rt_load_guards(owner, result->object);
    return result;
}

int64_t rt_saved_device(const rt_variant_selector *selector, const char *name)
{
    bool is_for_gpu = rt_program_host(selector->routes.items[0].program)->gpu_architecture != 0;
    return !name && is_for_gpu ? RT_FIRST_GPU : rt_device_parse(name);
}
