/* Usage: runner REQUEST REPLY. See exchange.h. */
#include <stdio.h>

#include "base/error.h"
#include "runtime/workspace.h"
#include "tests/emulated/exchange.h"

int main(int count, char **words)
{
    CATCH(frame) {
        (void)fprintf(stderr, "runner: %s\n", dg_last_error()->message);
        return 1;
    }
    if (count != 3)
        raise_error(DG_ERROR_ARGUMENT, "expected the paths of a request and a reply");
    archive *request = archive_for_reading(scratch(), file_map(scratch(), words[1]), words[1]);
    rt_image_reader reader = {scratch(),
                              .buffer_pool = rt_buffer_defer(scratch(), rt_buffer_pool_new())};
    rt_program *program = rt_program_read(request, &reader);
    rt_program_defer(scratch(), program);
    exchanged_call call = {0};
    exchange_call(request, &call);

    const void **inputs = ARENA_ARRAY(scratch(), const void *, call.input_count);
    for (int i = 0; i < call.input_count; i++)
        inputs[i] = call.inputs[i].data;
    int output_count = rt_program_host(program)->output_count;
    rt_tensor *outputs = ARENA_ARRAY(scratch(), rt_tensor, output_count);
    rt_program_run(program, &(rt_call){call.symbols, inputs, outputs, .threads = 2});

    archive *reply = archive_for_writing(scratch());
    exchange_outputs(reply, outputs, output_count);
    archive_save(reply, words[2]);
    return 0;
}
