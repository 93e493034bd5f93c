#include "runtime/image.h"

#include <string.h>

#include "base/error.h"
#include "base/integer.h"
#include "runtime/cpu.h"
#include "runtime/loader.h"

/* Deeper than any importer nests, and shallow enough for the stack. */
#define MAX_BODY_DEPTH 256

void rt_serialize_steps(archive *io, const rt_step **items, int *count, const int **operands)
{
    rt_step *steps = archive_array(io, (void *)items, count, sizeof *steps);
    int64_t needed = 0;
    for (int i = 0; i < *count; i++) {
        ARCHIVE_INDEX(io, steps[i].opcode, RT_ROWS + 1);
        ARCHIVE_INDEX(io, steps[i].operand_count, INT32_MAX);
        ARCHIVE_INDEX(io, steps[i].first_operand, INT32_MAX);
        ARCHIVE_NUMBER(io, steps[i].immediate);
        needed = int_max(needed, (int64_t)steps[i].first_operand + steps[i].operand_count);
    }
    int operand_count = (int)int_min(needed, INT32_MAX);
    archive_indices(io, operands, &operand_count, *count);
    archive_expect(io, operand_count == needed);
}

static void serialize_checks_and_names(archive *io, rt_host_program *host)
{
    rt_check *checks = ARCHIVE_ARRAY(io, rt_check, host->checks, host->check_count);
    for (int i = 0; i < host->check_count; i++) {
        ARCHIVE_NUMBER(io, checks[i].kind);
        archive_string(io, &checks[i].where);
        archive_string(io, &checks[i].message);
        archive_ints(io, &checks[i].symbols, &checks[i].symbol_count);
    }
    rt_symbol *symbols = ARCHIVE_ARRAY(io, rt_symbol, host->symbols, host->symbol_count);
    for (int i = 0; i < host->symbol_count; i++) {
        archive_string(io, &symbols[i].name);
        ARCHIVE_NUMBER(io, symbols[i].step);
    }
    rt_launch *launches = ARCHIVE_ARRAY(io, rt_launch, host->launches, host->launch_count);
    for (int i = 0; i < host->launch_count; i++) {
        archive_string(io, &launches[i].kernel);
        archive_strings(io, &launches[i].nodes, &launches[i].node_count);
    }
}

static void serialize_arguments(archive *io, const dg_kernel_arg **items, int *count,
                                bool are_list_items)
{
    dg_kernel_arg *values = archive_array(io, (void *)items, count, sizeof *values);
    for (int i = 0; i < *count; i++) {
        ARCHIVE_INDEX(io, values[i].kind, DG_VALUE_LIST + 1);
        ARCHIVE_NUMBER(io, values[i].dtype);
        ARCHIVE_NUMBER(io, values[i].rank);
        archive_string(io, &values[i].string);
        int64_t bits = 0;
        memcpy(&bits, &values[i].real, sizeof bits);
        bits = archive_number(io, bits);
        int length = (int)values[i].count;
        if (values[i].kind == DG_VALUE_LIST && !are_list_items)
            serialize_arguments(io, &values[i].items, &length, true);
        if (archive_is_reading(io)) {
            memcpy(&values[i].real, &bits, sizeof bits);
            values[i].count = length;
        }
    }
}

static void serialize_op_calls(archive *io, rt_host_program *host)
{
    rt_op_call *calls = ARCHIVE_ARRAY(io, rt_op_call, host->op_calls, host->op_call_count);
    for (int i = 0; i < host->op_call_count; i++) {
        archive_name(io, &calls[i].schema);
        archive_string(io, &calls[i].where);
        serialize_arguments(io, &calls[i].arguments, &calls[i].argument_count, false);
        ARCHIVE_NUMBER(io, calls[i].result_count);
    }
}

static void serialize_controls(archive *io, rt_host_program *host)
{
    rt_control *controls = ARCHIVE_ARRAY(io, rt_control, host->controls, host->control_count);
    for (int i = 0; i < host->control_count; i++) {
        archive_string(io, &controls[i].where);
        ARCHIVE_NUMBER(io, controls[i].is_loop);
        ARCHIVE_NUMBER(io, controls[i].may_stop);
        ARCHIVE_INDEX(io, controls[i].operand_count, INT32_MAX);
        ARCHIVE_INDEX(io, controls[i].result_count, INT32_MAX);
        ARCHIVE_INDEX(io, controls[i].collected_count, controls[i].operand_count + 1);
        archive_ints(io, &controls[i].varying, &controls[i].varying_count);
        if (archive_version(io) >= 3)
            ARCHIVE_NUMBER(io, controls[i].is_over_rows);
    }
}

static void serialize_appends(archive *io, rt_host_program *host)
{
    rt_append *appends = ARCHIVE_ARRAY(io, rt_append, host->appends, host->append_count);
    for (int i = 0; i < host->append_count; i++) {
        ARCHIVE_INDEX(io, appends[i].kind, RT_UNCHANGED + 1);
        ARCHIVE_INDEX(io, appends[i].input, INT32_MAX);
        ARCHIVE_INDEX(io, appends[i].output, host->output_count);
        ARCHIVE_INDEX(io, appends[i].axis, DG_MAX_RANK);
        ARCHIVE_NUMBER(io, appends[i].max_length);
        for (int axis = 0; axis < DG_MAX_RANK; axis++)
            ARCHIVE_NUMBER(io, appends[i].fixed_sizes[axis]);
    }
}

static void serialize_host_program(archive *io, rt_host_program *host)
{
    archive_name(io, &host->cpu_needs);
    ARCHIVE_NUMBER(io, host->gpu_architecture);
    ARCHIVE_NUMBER(io, host->output_count);
    ARCHIVE_NUMBER(io, host->segment_count);
    rt_serialize_steps(io, &host->steps, &host->step_count, &host->operands);
    ARCHIVE_NUMBER(io, host->max_operands);
    serialize_checks_and_names(io, host);
    serialize_op_calls(io, host);
    serialize_controls(io, host);
    if (archive_version(io) >= 2)
        serialize_appends(io, host);
    rt_resource *resources = ARCHIVE_ARRAY(io, rt_resource, host->resources, host->resource_count);
    for (int i = 0; i < host->resource_count; i++) {
        ARCHIVE_INDEX(io, resources[i].kind, RT_GPU_CODE + 1);
        archive_blob(io, &resources[i].source, &resources[i].bytes);
    }
}

void rt_program_write(archive *io, const rt_program *program)
{
    rt_host_program host = *rt_program_host(program);
    serialize_host_program(io, &host);
    for (int i = 0; i < host.control_count; i++)
        for (int body = 0; body < rt_control_body_count(&host.controls[i]); body++)
            rt_program_write(io, rt_program_bodies(program)[i].programs[body]);
}

static const void *load_code(rt_image_reader *reader, const rt_resource *object)
{
    void **code = map_at_pointer(reader->owner, &reader->loaded, object->source);
    if (!*code)
        *code = rt_buffer_defer(reader->owner, rt_load_object(object->source, object->bytes))->data;
    return *code;
}

static rt_program *read_program(archive *io, rt_image_reader *reader, int depth)
{
    archive_expect(io, depth <= MAX_BODY_DEPTH);
    arena *program_arena = arena_new_child(scratch());
    rt_host_program *host = ARENA_NEW(program_arena, rt_host_program);
    serialize_host_program(io, host);
    /* A program for another CPU still loads, so that it can be described, but refuses to run. */
    bool runs_here = !rt_cpu_missing_feature(host->cpu_needs);
    const void **addresses = ARENA_ARRAY(program_arena, const void *, host->resource_count);
    for (int i = 0; runs_here && i < host->resource_count; i++) {
        const rt_resource *resource = &host->resources[i];
        addresses[i] =
            resource->kind == RT_HOST_CODE ? load_code(reader, resource) : resource->source;
    }
    rt_bodies *bodies = ARENA_ARRAY(program_arena, rt_bodies, host->control_count);
    for (int i = 0; i < host->control_count; i++) {
        for (int body = 0; body < rt_control_body_count(&host->controls[i]); body++) {
            bodies[i].programs[body] = read_program(io, reader, depth + 1);
            rt_program_defer(program_arena, bodies[i].programs[body]);
        }
    }
    return rt_program_new(scratch(), program_arena, host, addresses, bodies, reader->buffer_pool);
}

rt_program *rt_program_read(archive *io, rt_image_reader *reader)
{
    return read_program(io, reader, 0);
}
