/* Takes a session of the artifact that is named through each of its functions. */
#include <stdio.h>
#include <stdlib.h>

#include <dimguard/runtime.h>

static void check(dg_status status)
{
    if (status != DG_OK) {
        printf("%s\n", dg_last_error()->message);
        exit(1);
    }
}

static void step(dg_session *session, int64_t count, bool is_last_only)
{
    float x[] = {1, 2, 3, 4};
    dg_buffer input = {DG_FLOAT32, 3, {1, count, 2}, .data = x};
    dg_buffer output = {0};
    int64_t length = 0;
    check((is_last_only ? dg_session_run_last : dg_session_run)(session, &input, &output));
    check(dg_session_length(session, &length));
    printf("length %d:", (int)length);
    for (int i = 0; i < output.sizes[1] * output.sizes[2]; i++)
        printf(" %g", ((float *)output.data)[i]);
    printf("\n");
    dg_buffer_release(&output);
}

int main(int count, char **words)
{
    dg_artifact *artifact = NULL;
    dg_session *session = NULL;
    dg_session *fork = NULL;
    check(dg_artifact_load(words[count - 1], NULL, &artifact));
    check(dg_artifact_session(artifact, NULL, &session));
    printf("%s\n", dg_session_get_info(session)->states[0]->name);
    step(session, 2, false);
    check(dg_session_fork(session, &fork));
    step(session, 2, true);
    check(dg_session_truncate(fork, 1));
    check(dg_session_reorder(fork, (int64_t[]){0}, 1));
    step(fork, 1, false);
    check(dg_session_reset(session));
    step(session, 1, false);
    dg_session_free(fork);
    dg_session_free(session);
    dg_artifact_free(artifact);
    return 0;
}
