/* The microkernels for the Winograd input and output transforms, a vector of channels at a time. */
#include "codegen/cpu/convolution/winograd.h"

typedef loop_value *square[WINOGRAD_MAX_SIDE][WINOGRAD_MAX_SIDE];

typedef struct transform {
    loop_function *fn;
    const microkernel_config *config;
    winograd_matrices matrices;
    loop_value *const *arguments;

    /* Of the current tile and vector. */
    loop_value *entries;
    loop_value *channel;
    loop_value *transformed;
} transform;

static loop_value *floats_from(loop_function *fn, loop_value *start, loop_value *offset)
{
    return loop_address(fn, start, DG_FLOAT32, offset);
}

static transform open_loops(loop_function *fn, const microkernel_config *config)
{
    for (int i = 0; i < WINOGRAD_PARAMETER_COUNT; i++)
        (void)loop_parameter(fn, i <= WINOGRAD_FILTERS ? LOOP_POINTER : DG_INT64);
    loop_value *const *arguments = fn->parameters.items;
    transform out = {fn, config, winograd_matrices_of(config->rows), .arguments = arguments};
    loop_value *tile = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), arguments[WINOGRAD_TILES], 1);
    out.entries =
        loop_address(fn, arguments[WINOGRAD_TABLE], DG_INT64,
                     loop_with_int(fn, LOOP_MUL, tile, winograd_table_stride(config->rows)));
    out.channel =
        loop_for(fn, LOOP_VECTOR, loop_index(fn, 0), arguments[WINOGRAD_CHANNELS], config->lanes);
    /* There are too few registers to keep the addresses across this loop. */
    loop_if(fn, loop_int(fn, DG_BOOL, 1));
    out.transformed = floats_from(fn, arguments[WINOGRAD_TRANSFORMED],
                                  loop_fma(fn, tile, arguments[WINOGRAD_TILE_STRIDE], out.channel));
    return out;
}

static void close_loops(const transform *out)
{
    for (int i = 0; i < 3; i++)
        loop_end(out->fn);
}

static loop_value *pixel_at(const transform *out, loop_value *entry, loop_value *channel)
{
    loop_function *fn = out->fn;
    loop_value *address = loop_address(fn, out->entries, DG_INT64, entry);
    return floats_from(fn, loop_load(fn, address, LOOP_POINTER, 1, NULL), channel);
}

/* Returns the current tap's address, and advances to the next. */
static loop_value *next_tap(transform *out)
{
    loop_value *address = out->transformed;
    out->transformed = loop_unary(
        out->fn, LOOP_OPAQUE, floats_from(out->fn, address, out->arguments[WINOGRAD_TAP_STRIDE]));
    return address;
}

static loop_value *linear_combination(const transform *out, const double *coefficients,
                                      loop_value *const *terms)
{
    loop_function *fn = out->fn;
    loop_value *sum = NULL;
    for (int i = out->matrices.side - 1; i >= 0; i--) {
        if (coefficients[i] == 0)
            continue;
        loop_value *factor = loop_number(fn, DG_FLOAT32, coefficients[i]);
        bool is_one = loop_const_number(factor) == 1;
        if (!sum)
            sum = is_one ? terms[i] : loop_binary(fn, LOOP_MUL, terms[i], factor);
        else
            sum = is_one ? loop_binary(fn, LOOP_ADD, sum, terms[i])
                         : loop_fma(fn, terms[i], factor, sum);
    }
    return sum;
}

void winograd_transform_inputs(loop_function *fn, const microkernel_config *config)
{
    transform out = open_loops(fn, config);
    int side = out.matrices.side;
    square half_transformed = {0};
    for (int column = 0; column < side; column++) {
        loop_value *pixels[WINOGRAD_MAX_SIDE] = {0};
        for (int row = 0; row < side; row++)
            pixels[row] = loop_load(
                fn, pixel_at(&out, loop_index(fn, (int64_t)row * side + column), out.channel),
                DG_FLOAT32, config->lanes, NULL);
        for (int row = 0; row < side; row++)
            half_transformed[row][column] =
                linear_combination(&out, out.matrices.inputs[row], pixels);
    }
    for (int tap = 0; tap < side * side; tap++)
        loop_store(
            fn, next_tap(&out),
            linear_combination(&out, out.matrices.inputs[tap % side], half_transformed[tap / side]),
            NULL);
    close_loops(&out);
}

/* The fallback: computes the tile directly, a line at a time, summing in the same order as the
 * direct microkernel. */
static void compute_directly(const transform *out)
{
    loop_function *fn = out->fn;
    loop_value *const *arguments = out->arguments;
    int tile = out->matrices.tile;
    int64_t side = out->matrices.side;
    int lanes = out->config->lanes;
    int width = lanes * out->config->vectors;
    loop_value *zero = loop_index(fn, 0);
    loop_value *in_panel = loop_with_int(fn, LOOP_AND, out->channel, width - 1);
    loop_value *depth = loop_with_int(fn, LOOP_MUL, arguments[WINOGRAD_INPUT_CHANNELS],
                                      (int64_t)WINOGRAD_TAPS * WINOGRAD_TAPS);
    loop_value *filters = floats_from(
        fn, arguments[WINOGRAD_FILTERS],
        loop_fma(fn, loop_binary(fn, LOOP_SUB, out->channel, in_panel), depth, in_panel));
    loop_value *line = loop_for(fn, LOOP_SERIAL, zero, loop_index(fn, tile), 1);
    loop_value *sums[WINOGRAD_MAX_SIDE];
    for (int i = 0; i < tile; i++)
        sums[i] = loop_variable(fn, loop_splat(fn, loop_number(fn, DG_FLOAT32, 0), lanes));
    loop_value *down = loop_for(fn, LOOP_SERIAL, zero, loop_index(fn, WINOGRAD_TAPS), 1);
    loop_value *across = loop_for(fn, LOOP_SERIAL, zero, loop_index(fn, WINOGRAD_TAPS), 1);
    loop_value *tap = loop_fma(fn, down, loop_index(fn, WINOGRAD_TAPS), across);
    loop_value *first =
        loop_fma(fn, loop_binary(fn, LOOP_ADD, line, down), loop_index(fn, side), across);
    loop_value *input = loop_for(fn, LOOP_SERIAL, zero, arguments[WINOGRAD_INPUT_CHANNELS], 1);
    loop_value *offset = loop_with_int(
        fn, LOOP_MUL, loop_fma(fn, tap, arguments[WINOGRAD_INPUT_CHANNELS], input), width);
    loop_value *weights = loop_load(fn, floats_from(fn, filters, offset), DG_FLOAT32, lanes, NULL);
    for (int i = 0; i < tile; i++) {
        loop_value *pixel = pixel_at(out, loop_with_int(fn, LOOP_ADD, first, i), input);
        loop_set(fn, sums[i],
                 loop_fma(fn, loop_load(fn, pixel, DG_FLOAT32, 1, NULL), weights,
                          loop_get(fn, sums[i])));
    }
    for (int i = 0; i < 3; i++)
        loop_end(fn);
    for (int i = 0; i < tile; i++) {
        loop_value *entry =
            loop_fma(fn, line, loop_index(fn, tile), loop_index(fn, side * side + i));
        loop_store(fn, pixel_at(out, entry, out->channel), loop_get(fn, sums[i]), NULL);
    }
    loop_end(fn);
}

void winograd_transform_products(loop_function *fn, const microkernel_config *config)
{
    transform out = open_loops(fn, config);
    int side = out.matrices.side;
    int tile = out.matrices.tile;
    square half_transformed = {0};
    for (int row = 0; row < side; row++) {
        loop_value *products[WINOGRAD_MAX_SIDE] = {0};
        for (int column = 0; column < side; column++)
            products[column] = loop_load(fn, next_tap(&out), DG_FLOAT32, config->lanes, NULL);
        for (int column = 0; column < tile; column++)
            half_transformed[column][row] =
                linear_combination(&out, out.matrices.outputs[column], products);
    }
    loop_value *total = NULL;
    for (int i = 0; i < tile * tile; i++) {
        loop_value *result =
            linear_combination(&out, out.matrices.outputs[i / tile], half_transformed[i % tile]);
        loop_store(fn, pixel_at(&out, loop_index(fn, (int64_t)side * side + i), out.channel),
                   result, NULL);
        total = total ? loop_binary(fn, LOOP_ADD, total, result) : result;
    }
    /* x - x is NaN unless x is finite. */
    loop_value *difference = loop_binary(fn, LOOP_SUB, total, total);
    loop_if(fn, loop_any(fn, loop_binary(fn, LOOP_NE, difference, difference)));
    compute_directly(&out);
    loop_end(fn);
    close_loops(&out);
}
