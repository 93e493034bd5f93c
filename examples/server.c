/* Serves an artifact from several threads, with libdimguard_rt alone.
 *
 *     echo 'batch_size=2 sequence_length=16' | server model.dimguard
 *
 * A request is a line that gives each dim a size. A real server would receive the inputs too; this
 * one fills them with ones, and answers with the sizes and first element of the first output. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <dimguard/runtime.h>

#define WORKERS 4
#define LINE_BYTES 1024
#define MAX_ELEMENTS (1 << 24)

/* Returns SIZE from the request's NAME=SIZE field, or -1 if the request has no such field. */
static int64_t size_of(const char *request, const char *name)
{
    size_t length = strlen(name);
    for (const char *word = request; *word; word += strspn(word, " ")) {
        if (strncmp(word, name, length) == 0 && word[length] == '=')
            return strtoll(word + length + 1, NULL, 10);
        word += strcspn(word, " ");
    }
    return -1;
}

/* Returns NULL on success, or a message that says what is wrong with the request. */
static const char *make_input(const dg_tensor_info *info, const char *request, dg_buffer *input)
{
    if (!info->has_dtype || info->rank < 0 ||
        (info->dtype != DG_FLOAT32 && info->dtype != DG_INT64))
        return "this server makes only float32 and int64 inputs of a known rank";
    *input = (dg_buffer){.dtype = info->dtype, .rank = info->rank};
    int64_t count = 1;
    for (int axis = 0; axis < info->rank; axis++) {
        int64_t size = info->dims[axis] ? size_of(request, info->dims[axis]) : info->sizes[axis];
        if (size < 0)
            return "a dim has no size";
        if (size > MAX_ELEMENTS || count * size > MAX_ELEMENTS)
            return "an input is too large";
        input->sizes[axis] = size;
        count *= size;
    }
    input->data = calloc((size_t)count + 1, dg_dtype_size(info->dtype));
    for (int64_t i = 0; input->data && i < count; i++) {
        if (info->dtype == DG_FLOAT32)
            ((float *)input->data)[i] = 1;
        else
            ((int64_t *)input->data)[i] = 1;
    }
    return input->data ? NULL : "out of memory";
}

static void print_output(const dg_buffer *output)
{
    bool is_empty = false;
    printf("%s [", dg_dtype_name(output->dtype));
    for (int axis = 0; axis < output->rank; axis++) {
        printf("%s%" PRId64, axis ? ", " : "", output->sizes[axis]);
        is_empty = is_empty || output->sizes[axis] == 0;
    }
    printf("]");
    if (output->dtype == DG_FLOAT32 && !is_empty)
        printf(" %.4f", *(const float *)output->data);
}

static void answer(dg_artifact *artifact, const char *request, dg_buffer *inputs,
                   dg_buffer *outputs)
{
    const dg_artifact_info *info = dg_artifact_get_info(artifact);
    const char *problem = NULL;
    for (int i = 0; !problem && i < info->input_count; i++)
        problem = make_input(info->inputs[i], request, &inputs[i]);
    /* A request outside the bounds fails, and does not affect other requests. */
    if (!problem && dg_artifact_call(artifact, inputs, outputs) != DG_OK)
        problem = dg_last_error()->message;

    flockfile(stdout);
    printf("%s: ", request);
    if (problem)
        printf("error: %s", problem);
    else
        print_output(&outputs[0]);
    printf("\n");
    (void)fflush(stdout);
    funlockfile(stdout);

    for (int i = 0; i < info->input_count; i++) {
        free(inputs[i].data);
        inputs[i].data = NULL;
    }
}

/* Workers share the artifact. Each keeps its output buffers, which soon stop growing. */
static void *serve(void *artifact)
{
    const dg_artifact_info *info = dg_artifact_get_info(artifact);
    dg_buffer *inputs = calloc((size_t)info->input_count + info->output_count + 1, sizeof *inputs);
    if (!inputs)
        return NULL;
    dg_buffer *outputs = inputs + info->input_count;
    for (char request[LINE_BYTES]; fgets(request, sizeof request, stdin);) {
        request[strcspn(request, "\r\n")] = '\0';
        answer(artifact, request, inputs, outputs);
    }
    for (int i = 0; i < info->output_count; i++)
        dg_buffer_release(&outputs[i]);
    free(inputs);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        (void)fprintf(stderr, "usage: server ARTIFACT < REQUESTS\n");
        return 2;
    }
    dg_artifact *artifact = NULL;
    dg_artifact_options options = {.size = sizeof options, .threads = 1};
    dg_status status = dg_artifact_load(argv[1], &options, &artifact);
    if (status != DG_OK) {
        (void)fprintf(stderr, "error: %s\n", dg_last_error()->message);
        return dg_status_exit_code(status);
    }
    pthread_t helpers[WORKERS - 1];
    int started = 0;
    while (started < WORKERS - 1 && pthread_create(&helpers[started], NULL, serve, artifact) == 0)
        started++;
    serve(artifact);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    dg_artifact_free(artifact);
    return 0;
}
