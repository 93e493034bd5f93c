/* Trains a small network to fit a curve. The loss, its gradients and the update are one function,
 * compiled once for every batch size from 1 to 64. */
#include <stdio.h>

#include <dimguard/dimguard.h>

#define HIDDEN 16
#define PARAMETERS 4
#define STEPS 1000
#define RATE 0.1

/* Values in [-1, 1] that look random, and differ with the seed. */
static dg_tensor *scattered(dg_int rows, int columns, int seed)
{
    dg_tensor *counts = dg_arange(seed, dg_int_add(dg_int_mul(rows, columns), seed), 1);
    return dg_reshape(dg_sin(dg_mul(counts, dg_float(2.39996))), DG_SHAPE(rows, columns));
}

/* Takes x and the target y, updates the parameters in place, and returns the loss. */
static void train_step(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    dg_tensors parameters = {PARAMETERS, user};
    dg_tensor *const *p = parameters.items;
    dg_tensor *hidden = dg_tanh(dg_add(dg_matmul(inputs[0], p[0]), p[1]));
    dg_tensor *error = dg_sub(dg_add(dg_matmul(hidden, p[2]), p[3]), inputs[1]);
    dg_tensor *loss = dg_mean(dg_mul(error, error), DG_ALL_AXES, false);

    dg_tensors gradients = dg_gradients(loss, NULL, parameters);
    dg_grad_mode_begin(false);
    for (int i = 0; i < PARAMETERS; i++)
        dg_sub_(p[i], dg_mul(gradients.items[i], dg_float(RATE)));
    dg_mode_end();
    outputs[0] = dg_detach(loss);
}

/* One step towards y = x * x. Ending the scope frees its tensors and returns its first error. */
static dg_status train(dg_function *function, int step, int batch)
{
    dg_scope_begin();
    dg_tensor *x = scattered(DG_INT(batch), 1, step);
    dg_tensor *inputs[] = {x, dg_mul(x, x)};
    dg_tensor *loss = NULL;
    float value = 0;
    if (dg_call(function, inputs, &loss) == DG_OK && dg_read(loss, &value, sizeof value) == DG_OK &&
        step % 250 == 0)
        printf("step %4d  batch %2d  loss %.5f\n", step, batch, value);
    return dg_scope_end();
}

int main(void)
{
    const int sizes[PARAMETERS][2] = {{1, HIDDEN}, {1, HIDDEN}, {HIDDEN, 1}, {1, 1}};
    dg_tensor *parameters[PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++)
        parameters[i] = dg_set_requires_grad(
            dg_div(scattered(DG_INT(sizes[i][0]), sizes[i][1], 7 * i), dg_integer(sizes[i][0])),
            true);

    const char *const dims[] = {"batch=1:64"};
    dg_options options = {.size = sizeof options, .dims = dims, .dim_count = 1};
    dg_model *model = NULL;
    dg_function *function = NULL;
    bool failed = dg_model_new(train_step, 2, 1, (void *)parameters, &model) ||
                  dg_model_describe_input(model, 0, "x", DG_FLOAT32, "batch, 1") ||
                  dg_model_describe_input(model, 1, "y", DG_FLOAT32, "batch, 1") ||
                  dg_compile(model, &options, &function);
    /* Every batch size comes up in turn. */
    for (int step = 0; step <= STEPS && !failed; step++)
        failed = train(function, step, 64 - step * 5 % 64);
    dg_stats stats = {.size = sizeof stats};
    failed = failed || dg_function_stats(function, &stats);
    if (failed)
        (void)fprintf(stderr, "%s\n", dg_last_error()->message);
    else
        printf("%d compile\n", stats.compiles);
    dg_function_free(function);
    dg_model_free(model);
    return failed;
}
