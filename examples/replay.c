/* Replays a shapes file through an ONNX model, as `dimguard bench` does. */
#include <stdio.h>

#include <dimguard/dimguard.h>

int main(int argc, char **argv)
{
    if (argc != 3) {
        (void)fputs("usage: replay MODEL SHAPES\n", stderr);
        return 2;
    }
    dg_model *model = NULL;
    dg_function *function = NULL;
    const dg_stream *stream = NULL;
    const dg_replay *replay = NULL;
    const char *report = NULL;
    bool failed = dg_model_load(argv[1], &model) || dg_compile(model, NULL, &function) ||
                  dg_stream_load(function, argv[2], &stream) ||
                  dg_replay_stream(model, NULL, stream, NULL, &replay) ||
                  dg_report_replay(replay, NULL, &report);
    (void)fputs(failed ? dg_last_error()->message : report, stdout);
    dg_function_free(function);
    dg_model_free(model);
    return failed;
}
