/* Transforms filters for Winograd's tiles, into the layout that formats/formats.h describes. */
#include "codegen/formats/winograd.h"

#include <string.h>

#include "base/integer.h"
#include "codegen/weights/weights.h"

/* Outputs are transformed side by side. Every panel's width is a multiple of this. */
#define RUN 8

typedef struct run {
    float outputs[RUN];
} run;

static inline run linear_combination(const double *coefficients, const run *taps, int step)
{
    float factors[] = {(float)coefficients[0], (float)coefficients[1], (float)coefficients[2]};
    run sum;
    for (int i = 0; i < RUN; i++)
        sum.outputs[i] = factors[0] * taps[0].outputs[i] + factors[1] * taps[step].outputs[i] +
                         factors[2] * taps[2 * (ptrdiff_t)step].outputs[i];
    return sum;
}

/* `to` is the run's address at the first tap. */
static void write_run(const winograd_matrices *matrices, const run *taps, char *to,
                      int64_t tap_bytes)
{
    for (int row = 0; row < matrices->side; row++) {
        run line[WINOGRAD_TAPS];
        for (int tap = 0; tap < WINOGRAD_TAPS; tap++)
            line[tap] = linear_combination(matrices->filters[row], &taps[tap], WINOGRAD_TAPS);
        for (int column = 0; column < matrices->side; column++, to += tap_bytes) {
            run value = linear_combination(matrices->filters[column], line, 1);
            memcpy(to, &value, sizeof value);
        }
    }
}

/* The bank is [1, 3, 3, inputs, outputs]. Outputs past its last are 0. */
static void read_run(const rt_tensor *bank, int64_t input, int64_t first_output, run *taps)
{
    const int64_t *steps = bank->strides;
    int64_t count = int_min(bank->sizes[4] - first_output, RUN);
    for (int64_t i = 0; i < count; i++) {
        int64_t start = input * steps[3] + (first_output + i) * steps[4];
        for (int tap = 0; tap < WINOGRAD_TAPS * WINOGRAD_TAPS; tap++) {
            int64_t index = start + tap / WINOGRAD_TAPS * steps[1] + tap % WINOGRAD_TAPS * steps[2];
            memcpy(&taps[tap].outputs[i], (const char *)bank->data + index * (int64_t)sizeof(float),
                   sizeof(float));
        }
    }
}

void winograd_write(const packed_weights *weights, const rt_tensor *source, int64_t first_output,
                    int64_t end_output, char *packed)
{
    const panel_layout *layout = &weights->layout;
    winograd_matrices matrices = winograd_matrices_of(layout->format->tile);
    int64_t tap_bytes = winograd_tap_elements(layout) * (int64_t)sizeof(float);
    packed_weights plain = *weights;
    plain.layout.taps = (int64_t)WINOGRAD_TAPS * WINOGRAD_TAPS;
    panels_write(&plain, source, first_output, end_output,
                 packed + winograd_plain_start(layout) * (int64_t)sizeof(float));
    char *to = packed + first_output * layout->inputs * (int64_t)sizeof(float);
    for (int64_t panel = first_output; panel < end_output; panel += layout->width) {
        for (int64_t input = 0; input < layout->inputs; input++) {
            for (int64_t output = panel; output < panel + layout->width;
                 output += RUN, to += sizeof(run)) {
                run taps[WINOGRAD_TAPS * WINOGRAD_TAPS] = {0};
                read_run(source, input, output, taps);
                write_run(&matrices, taps, to, tap_bytes);
            }
        }
    }
}
