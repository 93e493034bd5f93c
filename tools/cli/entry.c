#include "tools/cli/entry.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "tools/cli/commands.h"
#include "tools/cli/files.h"
#include "tools/cli/help.h"

static void print_last_error(const job *work)
{
    bool is_json = work->args->json;
    dg_report_options options = job_report_options(work);
    const char *report = NULL;
    if (dg_report_error(dg_last_error(), &options, &report) != DG_OK)
        report = is_json ? FIXED_ERROR_JSON("memory", "out of memory") : "error: out of memory\n";
    (void)fputs(report, is_json ? stdout : stderr);
}

static dg_status run(job *work, arguments *args, const export_reader *exports)
{
    const char *extension = strrchr(args->model, '.');
    if (!exports || !extension || strcmp(extension, ".pt2") != 0)
        return job_run(work);
    dg_status status = exports->load(args->model, &work->model, &args->dims, exports->user);
    status = status ? status : job_run(work);
    work->model = NULL;
    return status ? exports->explain(status, exports->user) : DG_OK;
}

static dg_status perform(job *work, arguments *args, const export_reader *exports)
{
    if (args->version && !args->help) {
        print_version(args->json);
        return DG_OK;
    }
    dg_status status =
        args->help ? print_help(args->command, args->json) : run(work, args, exports);
    /* Print the report even after an error, so that failing to write the HTML page does not lose a
     * long run's measurements. */
    if (work->report && (status == DG_OK || !args->json))
        (void)fputs(work->report, stdout);
    if (status != DG_OK)
        print_last_error(work);
    dg_function_free(work->function);
    dg_model_free(work->model);
    return status;
}

int command_main(int argc, char **argv, const export_reader *exports)
{
    dg_show_progress(true);
    /* Exceeding the file size limit then fails the write instead of killing the process. */
    (void)signal(SIGXFSZ, SIG_IGN);

    arguments args;
    dg_status status = arguments_parse(&args, argc, argv);
    job work = {.args = &args};
    if (status == DG_OK)
        status = perform(&work, &args, exports);
    else
        print_last_error(&work);
    arguments_free(&args);

    if (fflush(stdout) != 0 || ferror(stdout)) {
        (void)fprintf(stderr, "error: cannot write to standard output: %s\n", strerror(errno));
        status = DG_ERROR_UNWRITABLE;
    }
    return dg_status_exit_code(status);
}
