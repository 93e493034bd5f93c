#include "codegen/lower/span.h"

span span_whole(lowering *lower, sym index, sym extent)
{
    return (span){index, extent, .begin = loop_index(lower->fn, 0),
                  .end = lower_scalar(lower, extent), .may_be_empty = sym_range_of(extent).min < 1};
}

span span_block(lowering *lower, span over, loop_value *number, sym block)
{
    loop_function *fn = lower->fn;
    loop_value *size = lower_scalar(lower, block);
    loop_value *begin = loop_fma(fn, number, size, over.begin);
    return (span){
        over.index, over.extent,
        block,      lower_bind(lower, "first", begin, over.extent),
        begin,      .end = loop_min(fn, loop_binary(fn, LOOP_ADD, begin, size), over.end)};
}

static void open_unless_empty(loop_function *fn, span over)
{
    if (over.may_be_empty)
        loop_if(fn, loop_binary(fn, LOOP_LT, over.begin, over.end));
}

void span_loop(lowering *lower, span over)
{
    open_unless_empty(lower->fn, over);
    lower_set_index(lower, over.index, loop_for(lower->fn, LOOP_SERIAL, over.begin, over.end, 1));
}

void span_loop_end(lowering *lower, span over)
{
    loop_end(lower->fn);
    if (over.may_be_empty)
        loop_end(lower->fn);
}

void span_emit_vector(lowering *lower, sym index, loop_value *first_lane, int lanes, span_body body,
                      void *context)
{
    lower_set_index(lower, index, first_lane);
    lower->lane_symbol = sym_as_symbol(index);
    lower->lanes = lanes;
    body(context);
    lower->lane_symbol = NULL;
    lower->lanes = 1;
    lower->mask = NULL;
}

/* Takes whole vectors off the front of the span. Returns whether anything can be left. */
static bool emit_whole_vectors(lowering *lower, span *over, int lanes, span_body body,
                               void *context)
{
    loop_function *fn = lower->fn;
    bool has_rest = sym_known_divisor(over->extent) % lanes != 0;
    if (sym_range_of(over->extent).max < lanes)
        return has_rest;
    loop_value *end = has_rest ? loop_with_int(fn, LOOP_AND, over->end, -lanes) : over->end;
    loop_value *first =
        loop_for(fn, lanes > 1 ? LOOP_VECTOR : LOOP_SERIAL, over->begin, end, lanes);
    span_emit_vector(lower, over->index, first, lanes, body, context);
    loop_end(fn);
    over->begin = end;
    return has_rest;
}

/* Emits one masked vector at the start of a span that is at most a few vectors long. */
static void emit_masked_vector(lowering *lower, span over, int lanes, span_body body, void *context)
{
    loop_function *fn = lower->fn;
    loop_value *remaining = loop_convert(fn, span_length(fn, over), DG_INT32);
    loop_if(fn, loop_with_int(fn, LOOP_NE, remaining, 0));
    lower->mask = loop_binary(fn, LOOP_LT, loop_lane(fn, DG_INT32, lanes), remaining);
    span_emit_vector(lower, over.index, over.begin, lanes, body, context);
    loop_end(fn);
}

void span_vector_loop(lowering *lower, span over, int lanes, int vectors, span_body body,
                      void *context)
{
    loop_function *fn = lower->fn;
    /* Lanes are aligned, so every block must begin at a multiple of them. */
    bool is_wide = vectors > 1 && sym_known_divisor(over.block) % ((int64_t)lanes * vectors) == 0;
    open_unless_empty(fn, over);
    bool has_rest = !is_wide || emit_whole_vectors(lower, &over, lanes * vectors, body, context);
    /* With mask registers, one masked loop handles the whole remainder of a wide loop. */
    if (has_rest && is_wide && fn->has_mask_registers &&
        sym_known_divisor(over.extent) % lanes != 0) {
        over.begin = loop_for(fn, LOOP_VECTOR, over.begin, over.end, lanes);
        emit_masked_vector(lower, over, lanes, body, context);
        loop_end(fn);
    } else if (has_rest && emit_whole_vectors(lower, &over, lanes, body, context)) {
        emit_masked_vector(lower, over, lanes, body, context);
    }
    if (over.may_be_empty)
        loop_end(fn);
}

void lower_open_scope(lowering *lower)
{
    loop_if(lower->fn, loop_int(lower->fn, DG_BOOL, 1));
}
