#include "codegen/schedule/line_buffer.h"

#include "base/integer.h"

/* A thread that has just done the line above, in the same image, still holds the input lines that
 * their windows share. */
static loop_value *first_missing_filter_y(loop_nest *nest, loop_value *output_line, sym y)
{
    loop_function *fn = nest->lower.fn;
    const windowed_product *windows = nest->stage->result.node->windows;
    /* The filter's height less the vertical stride. */
    int64_t overlap = int_max(windows->taps.sizes[0].value - windows->parts.view.steps[1].value, 0);
    loop_value *follows = loop_binary(fn, LOOP_EQ, nest_swap_cache_tag(nest, output_line),
                                      loop_with_int(fn, LOOP_SUB, output_line, 1));
    loop_value *is_below_top = loop_with_int(fn, LOOP_NE, lower_scalar(&nest->lower, y), 0);
    return loop_select(fn, loop_binary(fn, LOOP_AND, follows, is_below_top),
                       loop_index(fn, overlap), loop_index(fn, 0));
}

span line_buffer_open(loop_nest *nest, const kernel_axis *pixels)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    const fused_node *product = nest->stage->result.node;
    const window_parts *parts = &product->windows->parts;
    const dg_shape *image = &product->operands[0]->shape;
    sym filter_height = product->windows->taps.sizes[0];
    loop_value *output_line = loop_binary(fn, LOOP_DIV, nest_span(nest, ROLE_ROW).begin,
                                          lower_scalar(lower, product->shape.sizes[2]));
    /* A window position is (image, y, x, filter y, ...), and a source's is (image, y, x, channel).
     */
    position window = {0};
    position_unflatten(
        &window, &product->shape, 0, 2,
        lower_bind(lower, "line", output_line, shape_product(&product->shape, 0, 2)));
    loop_value *filter_y =
        loop_for(fn, LOOP_SERIAL, first_missing_filter_y(nest, output_line, window.at[1]),
                 lower_scalar(lower, filter_height), 1);
    window.at[3] = lower_bind(lower, "filter_y", filter_y, filter_height);
    position at = position_through(&parts->view, parts->sizes.rank, image->rank, &window);
    nest->ring_capacity = filter_height.value;
    nest->ring_slot = sym_mod(at.at[1], filter_height);

    if (parts->pad)
        at.at[1] = sym_sub(at.at[1], parts->pad->pad_before[1]);
    sym is_inside = sym_and(sym_le(sym_const(0), at.at[1]), sym_lt(at.at[1], image->sizes[1]));
    loop_if(fn, lower_condition(lower, sym_and(is_inside, sym_lt(sym_const(0), image->sizes[2]))));
    return span_block(lower, nest_span_of(nest, pixels),
                      lower_scalar(lower, sym_add(sym_mul(at.at[0], image->sizes[1]), at.at[1])),
                      sym_max(image->sizes[2], sym_const(1)));
}

void line_buffer_close(loop_nest *nest)
{
    loop_end(nest->lower.fn);
    loop_end(nest->lower.fn);
    nest->ring_capacity = 0;
    nest->ring_slot = sym_const(0);
}

memory_ref line_buffer_locate(const loop_nest *nest, const fused_node *product, sym padded_line,
                              const position *at)
{
    const fused_node *image = product->operands[0];
    memory_block ring = nest_buffer_of(nest, image->product);
    sym line = sym_mod(padded_line, product->windows->taps.sizes[0]);
    sym pixel = sym_add(sym_mul(line, image->shape.sizes[2]), at->at[2]);
    return (memory_ref){ring.element.base, sym_add(sym_mul(pixel, ring.stride), at->at[3])};
}
