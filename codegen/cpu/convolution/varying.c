/* Packs filters that vary from call to call. Each thread packs the filters for its own columns. */
#include "codegen/cpu/convolution/direct.h"

typedef struct filter_packing {
    loop_nest *nest;
    direct_layout layout;
    loop_value *panels; /* The first of the current group. */
    sym group;
    span outputs;
} filter_packing;

/* Where the current outputs start in their panel, in runs. See `zipped_vectors`. */
static loop_value *first_lane(const filter_packing *job, loop_value *output)
{
    loop_function *fn = job->nest->lower.fn;
    const panel_layout *filters = &job->layout.filters;
    loop_value *lane = loop_with_int(fn, LOOP_REM, output, filters->width);
    if (filters->zipped_vectors < 2)
        return lane;
    loop_value *piece = loop_with_int(fn, LOOP_DIV, lane, ZIPPED_PIECE);
    loop_value *place = loop_with_int(fn, LOOP_DIV, piece, filters->zipped_vectors);
    return loop_fma(fn, loop_with_int(fn, LOOP_REM, piece, filters->zipped_vectors),
                    loop_index(fn, job->layout.config.lanes),
                    loop_with_int(fn, LOOP_MUL, place, ZIPPED_PIECE));
}

/* Inputs are the outer loop and taps the inner, which is the usual order in memory. Zipped runs are
 * of taps, and others of inputs. */
static void pack_outputs(void *context)
{
    const filter_packing *job = context;
    const panel_layout *filters = &job->layout.filters;
    lowering *lower = &job->nest->lower;
    loop_function *fn = lower->fn;
    const fused_node *node = job->nest->stage->result.node;
    int input_axis = node->windows->taps.rank + 1;
    bool is_zipped = filters->zipped_vectors > 0;
    dg_shape taps = is_zipped ? (dg_shape){0} : node->windows->taps;
    int run = filters->format->run;
    sym runs = sym_const(((is_zipped ? filters->taps : filters->inputs) + run - 1) / run);
    sym output = job->outputs.index;
    position pos = {{node->windows->is_depthwise ? output : job->group}};
    pos.at[input_axis + 1] = node->windows->is_depthwise ? sym_const(0) : output;
    sym number = lower_loop(lower, "input", runs);
    sym tap = direct_open_taps(lower, &taps, pos.at + 1);

    loop_value *first = lower_scalar(lower, output);
    loop_value *offset =
        loop_fma(fn, loop_with_int(fn, LOOP_DIV, first, filters->width),
                 loop_index(fn, panel_elements(filters) / run), first_lane(job, first));
    sym depth = sym_add(sym_mul(tap, runs), number);
    loop_value *value = tile_read_run(lower, node->operands[1], pos,
                                      (depth_axes){is_zipped ? 1 : input_axis, input_axis + 1},
                                      sym_scale(number, run), run);
    loop_store(fn,
               lower_address(lower, loop_address(fn, job->panels, value->dtype, offset),
                             value->dtype, sym_scale(depth, filters->width)),
               loop_splat(fn, value, lower->lanes), NULL);

    direct_close_taps(lower, &taps);
    lower_loop_end(lower, runs);
}

/* The address in `nest->packed` is where the first filter would be if all of them were packed. */
static void pack_panels(loop_nest *nest, const schedule_step *step)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    filter_packing job = {nest, direct_layout_of(nest->sched->target, nest->stage),
                          .outputs = nest_span(nest, ROLE_COLUMN)};
    const panel_layout *filters = &job.layout.filters;
    dg_dtype dtype = job.layout.config.weight;
    /* Blocks of columns are made of groups, or else of panels. */
    bool has_groups = filters->groups > 1;
    int64_t unit = has_groups ? filters->outputs : filters->width;
    int64_t unit_elements = (has_groups ? panel_count(filters) : 1) * panel_elements(filters);
    sym units = sym_ceil_div(span_max_length(job.outputs), sym_const(unit));
    loop_value *skipped = loop_with_int(fn, LOOP_DIV, job.outputs.begin, unit);
    job.panels = nest->packed[step->operand].element.base =
        loop_address(fn, lower_scratch(lower, dtype, sym_scale(units, unit_elements)), dtype,
                     loop_with_int(fn, LOOP_MUL, skipped, -unit_elements));

    nest_begin_if_not_cached(nest, job.outputs.first);
    if (has_groups) {
        loop_value *group = direct_open_groups(nest, filters);
        job.group = lower_bind(lower, "group", group, sym_const(filters->groups));
        job.panels =
            loop_address(fn, job.panels, dtype, loop_with_int(fn, LOOP_MUL, group, unit_elements));
        job.outputs = span_whole(lower, position_new_index(lower->env, "output", sym_const(unit)),
                                 sym_const(unit));
    }
    int lanes = filters->zipped_vectors > 1 ? ZIPPED_PIECE : job.layout.config.lanes;
    span_vector_loop(lower, job.outputs, lanes, 1, pack_outputs, &job);
    if (has_groups)
        loop_end(fn);
    loop_end(fn);
}

const step_routine direct_panels = {"panels", pack_panels};
