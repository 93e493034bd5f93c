/* Filters that vary from call to call. A thread packs those of its columns when it comes to them.
 */
#include "codegen/cpu/convolution/direct.h"
#include "codegen/rewrite/windows.h"

typedef struct filter_packing {
    schedule *plan;
    const fused_node *node;
    const direct_layout *layout;
    loop_value *panels; /* The first of the current group. */
    sym group;
} filter_packing;

/* Inputs go before taps, as they usually lie. */
static void pack_outputs(void *context, sym output)
{
    const filter_packing *job = context;
    const direct_layout *layout = job->layout;
    lowering *lower = &job->plan->lower;
    loop_function *fn = lower->fn;
    shape taps = taps_of(job->node->ir);
    position place = {{layout->form.is_depthwise ? output : job->group}};
    place.at[taps.rank + 2] = layout->form.is_depthwise ? sym_const(0) : output;
    sym input = place.at[taps.rank + 1] = lower_loop(lower, "input", sym_const(layout->inputs));
    sym tap = direct_open_taps(lower, &taps, place.at + 1);

    loop_value *first = lower_scalar(lower, output);
    loop_value *offset = loop_fma(fn, loop_with_int(fn, LOOP_DIV, first, layout->panel_width),
                                  loop_index(fn, layout->panel_elements),
                                  loop_with_int(fn, LOOP_REM, first, layout->panel_width));
    sym depth = sym_add(sym_scale(tap, layout->inputs), input);
    loop_value *value = lower_element(lower, job->node->operands[1], &place);
    loop_store(fn,
               lower_address(lower, loop_address(fn, job->panels, value->dtype, offset),
                             value->dtype, sym_scale(depth, layout->panel_width)),
               loop_splat(fn, value, lower->lanes), NULL);

    direct_close_taps(lower, &taps);
    lower_loop_end(lower, sym_const(layout->inputs));
}

static void pack_groups(filter_packing *job)
{
    const direct_layout *layout = job->layout;
    lowering *lower = &job->plan->lower;
    loop_value *group = direct_open_groups(job->plan, layout);
    job->group = lower_bind(lower, "group", group, sym_const(layout->groups));
    job->panels = loop_address(
        lower->fn, job->panels, layout->form.filter,
        loop_with_int(lower->fn, LOOP_MUL, group, layout->panels * layout->panel_elements));
    tile_vector_loop(job->plan, tile_whole(job->plan, sym_const(layout->outputs)),
                     layout->form.lanes, pack_outputs, job);
    loop_end(lower->fn);
}

loop_value *direct_pack_varying(schedule *plan, const fused_node *convolution,
                                const direct_layout *layout)
{
    lowering *lower = &plan->lower;
    loop_function *fn = lower->fn;
    /* Blocks of columns are made of groups, or else of panels. */
    bool has_groups = layout->groups > 1;
    int64_t unit = has_groups ? layout->outputs : layout->panel_width;
    int64_t unit_elements = (has_groups ? layout->panels : 1) * layout->panel_elements;
    loop_value *packed =
        lower_scratch(lower, layout->form.filter,
                      sym_const(plan->tiles.column_block.value / unit * unit_elements));
    loop_value *skipped = loop_with_int(fn, LOOP_DIV, plan->columns.begin, unit);
    packed = loop_address(fn, packed, layout->form.filter,
                          loop_with_int(fn, LOOP_MUL, skipped, -unit_elements));

    filter_packing job = {plan, convolution, layout, packed, sym_const(0)};
    tile_open_unless_noted(plan, plan->columns.first);
    if (has_groups)
        pack_groups(&job);
    else
        tile_vector_loop(plan, plan->columns, layout->form.lanes, pack_outputs, &job);
    loop_end(fn);
    return packed;
}
