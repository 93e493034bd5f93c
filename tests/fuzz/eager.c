/* eager MODEL OUT INPUT... writes what `dimguard run` would, from the reference interpreter. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include <dimguard/dimguard.h>

static dg_status run(dg_model *model, const char *input, const char *folder)
{
    int count = dg_model_get_info(model)->output_count;
    dg_tensor **outputs = (dg_tensor **)calloc((size_t)count, sizeof *outputs);
    const dg_inputs *inputs = NULL;
    dg_status status = dg_inputs_load(model, input, &inputs);
    status = status ? status : dg_model_run_eager(model, inputs->tensors, outputs);
    status = status ? status : dg_outputs_save(outputs, count, folder);
    free((void *)outputs);
    return status;
}

int main(int argc, char **argv)
{
    dg_model *model = NULL;
    dg_status status = dg_model_load(argc > 1 ? argv[1] : NULL, &model);
    for (int i = 3; status == DG_OK && i < argc; i++) {
        char folder[PATH_MAX];
        (void)snprintf(folder, sizeof folder, "%s/%d", argv[2], i - 3);
        status = run(model, argv[i], folder);
    }
    if (status != DG_OK)
        (void)fprintf(stderr, "error: %s\n", dg_last_error()->message);
    dg_model_free(model);
    return dg_status_exit_code(status);
}
