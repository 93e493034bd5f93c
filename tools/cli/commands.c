#include "tools/cli/commands.h"

#include <limits.h>
#include <stdio.h>

#include "tools/cli/files.h"
#include "tools/cli/progress.h"

#define DEFAULT_CALLS 100

/* Returns from the caller if the call fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        dg_status failure = call;                                                                  \
        if (failure)                                                                               \
            return failure;                                                                        \
    } while (0)

typedef dg_status (*input_step)(job *work, int index, dg_tensor *const *inputs, void *context);

dg_report_options job_report_options(const job *work)
{
    const arguments *args = work->args;
    return (dg_report_options){
        .size = sizeof(dg_report_options),
        .format = args->json ? DG_FORMAT_JSON : DG_FORMAT_TEXT,
        .title = args->model,
        .input = work->input,
        .show_all = args->show_all,
        .questions = args->questions,
        .question_count = args->at.count,
        .listing = (dg_listing)choice_as_enum(args->listing),
    };
}

static dg_status load_inputs(job *work, int index, dg_tensor *const **tensors)
{
    const dg_inputs *inputs = NULL;
    TRY(dg_inputs_load(work->model, work->args->inputs.items[index], &inputs));
    for (int i = 0; i < inputs->notice_count; i++)
        (void)fprintf(stderr, "note: %s\n", inputs->notices[i]);
    *tensors = inputs->tensors;
    return DG_OK;
}

/* Each INPUT has a scope of its own, so that memory does not grow with their number. A failure
 * leaves that scope open, which keeps the error alive. */
static dg_status for_each_input(job *work, input_step step, void *context)
{
    for (int index = 0; index < work->args->inputs.count; index++) {
        dg_tensor *const *inputs = NULL;
        work->input = work->args->inputs.items[index];
        TRY(dg_scope_begin());
        TRY(load_inputs(work, index, &inputs));
        TRY(step(work, index, inputs, context));
        TRY(dg_scope_end());
    }
    work->input = NULL;
    return DG_OK;
}

static dg_status info(job *work)
{
    dg_report_options options = job_report_options(work);
    return dg_report_model(work->model, &options, &work->report);
}

static dg_status check(job *work)
{
    dg_tensor *const *example = NULL;
    if (work->args->inputs.count)
        TRY(load_inputs(work, 0, &example));
    const dg_proof *proof = NULL;
    TRY(dg_prove(work->function, example, &proof));
    dg_report_options options = job_report_options(work);
    return dg_report_proof(proof, &options, &work->report);
}

static dg_status run_one(job *work, int index, dg_tensor *const *inputs, void *log)
{
    dg_tensor *const *outputs = NULL;
    TRY(dg_call_logged(log, work->input, inputs, &outputs));
    /* Truncation is safe: a path that long cannot be created, so saving reports an error. */
    char folder[2 * PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%s/%d", work->args->out, index);
    return dg_outputs_save(outputs, dg_model_get_info(work->model)->output_count, folder);
}

static dg_status run(job *work)
{
    if (work->args->seed >= 0)
        TRY(dg_function_seed(work->function, (uint64_t)work->args->seed));
    dg_call_log *log = NULL;
    TRY(dg_call_log_new(work->function, &log));
    TRY(for_each_input(work, run_one, log));
    dg_report_options options = job_report_options(work);
    return dg_report_calls(log, &options, &work->report);
}

/* Loads or generates the stream that the command line names, if any. */
static dg_status get_stream(const job *work, const dg_stream **stream)
{
    const arguments *args = work->args;
    if (args->shapes)
        TRY(dg_stream_load(work->function, args->shapes, stream));
    else if (args->stream.is_set)
        TRY(dg_stream_generate(work->function, (dg_stream_kind)args->stream.index,
                               args->calls ? args->calls : DEFAULT_CALLS,
                               args->seed < 0 ? 0 : (uint64_t)args->seed, stream));
    return args->save_shapes ? dg_stream_save(*stream, args->save_shapes) : DG_OK;
}

static dg_status prepare_one(job *work, int index, dg_tensor *const *inputs, void *context)
{
    (void)index;
    (void)context;
    return dg_prepare(work->function, inputs);
}

/* Runs `guards`, and also `compile`, which differs only in saving an artifact. */
static dg_status guards(job *work)
{
    const dg_stream *stream = NULL;
    TRY(get_stream(work, &stream));
    if (stream && stream->skipped_count)
        (void)fprintf(stderr,
                      "note: skipped %d call%s of other models, artifacts or pickled copies\n",
                      stream->skipped_count, stream->skipped_count == 1 ? "" : "s");
    TRY(for_each_input(work, prepare_one, NULL));
    if (stream)
        TRY(dg_prepare_stream(work->function, stream));
    else if (work->args->inputs.count == 0)
        TRY(dg_prepare(work->function, NULL));

    dg_report_options options = job_report_options(work);
    if (work->args->command == COMMAND_COMPILE) {
        TRY(dg_function_save(work->function, work->args->out));
        options.artifact = work->args->out;
    }
    TRY(dg_report_guards(work->function, &options, &work->report));
    if (!work->args->html)
        return DG_OK;
    const char *page = NULL;
    options.format = DG_FORMAT_HTML;
    options.stream = stream;
    TRY(dg_report_guards(work->function, &options, &page));
    return dg_report_save(page, work->args->html);
}

static dg_status bench(job *work)
{
    const dg_stream *stream = NULL;
    TRY(get_stream(work, &stream));
    progress bar = progress_new();
    dg_options declared = arguments_options(work->args);
    dg_replay_options replay_options = {.size = sizeof replay_options,
                                        .compare = work->args->compare,
                                        .on_progress = progress_update,
                                        .user = &bar,
                                        .mask = work->args->mask};
    const dg_replay *replay = NULL;
    dg_status status = dg_replay_stream(work->model, &declared, stream, &replay_options, &replay);
    progress_erase(&bar);
    TRY(status);

    dg_report_options options = job_report_options(work);
    TRY(dg_report_replay(replay, &options, &work->report));
    if (!work->args->html)
        return DG_OK;
    const char *page = NULL;
    options.format = DG_FORMAT_HTML;
    TRY(dg_report_replay(replay, &options, &page));
    return dg_report_save(page, work->args->html);
}

static dg_status use_model(job *work)
{
    TRY(expect_no_overwrite(work->args, work->model));
    if (work->args->command == COMMAND_INFO)
        return info(work);
    dg_options options = arguments_options(work->args);
    TRY(dg_compile(work->model, &options, &work->function));
    switch (work->args->command) {
    case COMMAND_CHECK:
        return check(work);
    case COMMAND_RUN:
        return run(work);
    case COMMAND_GUARDS:
    case COMMAND_COMPILE:
        return guards(work);
    default:
        return bench(work);
    }
}

static dg_status use_mapped_model(job *work)
{
    mapped_files files = mapped_files_begin(work->args);
    dg_load_options options = {sizeof options, .share_weights = true,
                               .row_scales = work->args->row_scales};
    TRY(dg_model_load_with(work->args->model, &options, &work->model));
    TRY(mapped_files_note(&files, work->model));
    dg_status status = use_model(work);
    dg_status rewritten = mapped_files_end(&files, work->model);
    if (rewritten)
        work->report = NULL;
    return rewritten ? rewritten : status;
}

dg_status job_run(job *work)
{
    const arguments *args = work->args;
    for (int i = 0; i < args->ops.count; i++)
        TRY(dg_op_load_library(args->ops.items[i]));
    if (work->model)
        return use_model(work);
    /* `info` and `check` read few weights or none, so copying the file would dominate their
     * time. */
    if (args->share_weights || args->command == COMMAND_INFO || args->command == COMMAND_CHECK)
        return use_mapped_model(work);
    dg_load_options options = {sizeof options, .row_scales = args->row_scales};
    TRY(dg_model_load_with(args->model, &options, &work->model));
    return use_model(work);
}
