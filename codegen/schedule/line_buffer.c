#include "codegen/schedule/line_buffer.h"

#include "base/integer.h"

/* A thread that has just done the line above, in the same image, still holds the lines that their
 * windows share. */
static loop_value *first_missing_tap(loop_nest *nest, loop_value *line, sym y)
{
    loop_function *fn = nest->lower.fn;
    const windowed_product *windows = nest->stage->result.node->windows;
    int64_t shared = int_max(windows->taps.sizes[0].value - windows->parts.view.steps[1].value, 0);
    loop_value *follows = loop_binary(fn, LOOP_EQ, nest_exchange_note(nest, line),
                                      loop_with_int(fn, LOOP_SUB, line, 1));
    loop_value *is_below_top = loop_with_int(fn, LOOP_NE, lower_scalar(&nest->lower, y), 0);
    return loop_select(fn, loop_binary(fn, LOOP_AND, follows, is_below_top), loop_index(fn, shared),
                       loop_index(fn, 0));
}

span line_buffer_open(loop_nest *nest, const kernel_axis *pixels)
{
    lowering *lower = &nest->lower;
    loop_function *fn = lower->fn;
    const fused_node *product = nest->stage->result.node;
    const window_parts *parts = &product->windows->parts;
    const shape *image = &product->operands[0]->shape;
    sym taps = product->windows->taps.sizes[0];
    loop_value *line = loop_binary(fn, LOOP_DIV, nest_span(nest, ROLE_ROW).begin,
                                   lower_scalar(lower, product->shape.sizes[2]));
    position window = {0};
    position_unflatten(&window, &product->shape, 0, 2,
                       lower_bind(lower, "line", line, shape_span(&product->shape, 0, 2)));
    loop_value *tap = loop_for(fn, LOOP_SERIAL, first_missing_tap(nest, line, window.at[1]),
                               lower_scalar(lower, taps), 1);
    window.at[3] = lower_bind(lower, "tap", tap, taps);
    position at = position_through(&parts->view, parts->sizes.rank, image->rank, &window);
    nest->ring_lines = taps.value;
    nest->ring_line = sym_mod(at.at[1], taps);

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
    nest->ring_lines = 0;
    nest->ring_line = sym_const(0);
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
