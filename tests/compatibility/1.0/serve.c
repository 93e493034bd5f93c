/* `serve FILE` calls what save.c saved, with libdimguard_rt alone. */
#include <dimguard/runtime.h>

#include "check.h"

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    dg_artifact_options options = {.size = sizeof options, .threads = 2};
    dg_artifact *artifact = NULL;
    CHECK(dg_artifact_load(argv[1], &options, &artifact));
    const dg_artifact_info *info = dg_artifact_get_info(artifact);
    printf("%d inputs, %d output; the first varies in %s\n", info->input_count, info->output_count,
           info->inputs[0]->dims[0]);

    float totals[9][2] = {{1, 2}, {3, 4}, {5, 6}, {7, 8}};
    int8_t values[] = {-4, 10};
    float scale = 0.5F;
    int64_t row = 0;
    dg_buffer inputs[] = {{.dtype = DG_FLOAT32, .rank = 2, .sizes = {4, 2}, .data = totals},
                          {.dtype = DG_INT8, .rank = 1, .sizes = {2}, .data = values},
                          {.dtype = DG_FLOAT32, .data = &scale},
                          {.dtype = DG_INT64, .data = &row}};
    dg_buffer output = {0};
    CHECK(dg_artifact_call(artifact, inputs, &output));
    const float *sums = output.data;
    printf("sums: %g %g\n", sums[0], sums[1]);
    printf("rows: %g %g, %g %g\n", totals[0][0], totals[0][1], totals[1][0], totals[1][1]);

    inputs[0].sizes[0] = 9;
    dg_status status = dg_artifact_call(artifact, inputs, &output);
    const dg_error *error = dg_last_error();
    printf("%s at", dg_status_name(status));
    for (int i = 0; i < error->counterexample_count; i++)
        printf(" %s=%d", error->counterexample_dims[i], (int)error->counterexample_sizes[i]);
    printf("\n");
    dg_buffer_release(&output);
    dg_artifact_free(artifact);
    return 0;
}
