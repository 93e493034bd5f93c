/* dg_call_log: a record of the calls made through dg_call_logged, and its report. */
#include "base/error.h"
#include "frontend/tensor/tensor.h"
#include "tools/checked_api.h"
#include "tools/formats/json.h"
#include "tools/formats/readable.h"
#include "tools/formats/table.h"
#include "tools/replay/stream.h"
#include "tools/replay/timing.h"
#include "tools/report/document.h"

typedef struct logged_call {
    const char *label;
    dg_dim_sizes sizes;
    dg_timed_call timed;
} logged_call;

struct dg_call_log {
    arena *owner;
    dg_function *function;
    int output_count;
    VEC(logged_call) calls;
};

dg_status dg_call_log_new(dg_function *function, dg_call_log **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(function);
    EXPECT_NOT_NULL(out);
    *out = ARENA_NEW(scope_arena(), dg_call_log);
    **out =
        (dg_call_log){.owner = scope_arena(),
                      .function = function,
                      .output_count = dg_model_get_info(dg_function_model(function))->output_count};
    return DG_OK;
}

dg_status dg_call_logged(dg_call_log *log, const char *label, dg_tensor *const *inputs,
                         dg_tensor *const **outputs)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(log);
    EXPECT_NOT_NULL(label);
    EXPECT_NOT_NULL(outputs);
    dg_tensor **results = ARENA_ARRAY(scope_arena(), dg_tensor *, log->output_count);
    logged_call call = {.label = arena_strdup(log->owner, label)};
    call.timed = time_call(log->owner, log->function, inputs, results);
    const dg_dim_sizes *sizes = NULL;
    expect_ok(dg_function_dims(log->function, inputs, &sizes));
    call.sizes = (dg_dim_sizes){sizes->count, copy_strings(log->owner, sizes->dims, sizes->count),
                                ARENA_COPY(log->owner, int64_t, sizes->sizes, sizes->count)};
    VEC_PUSH(log->owner, &log->calls, call);
    *outputs = results;
    return DG_OK;
}

static const char *calls_text(const dg_call_log *log, const dg_stats *stats)
{
    table rows = {.has_header = true, .columns = "rpprrp"};
    glossary names = {0};
    TABLE_ROW(&rows, "call", "input", "sizes", "variant", "time");
    for (int i = 0; i < log->calls.count; i++) {
        const logged_call *call = &log->calls.items[i];
        const dg_timed_call *timed = &call->timed;
        TABLE_ROW(&rows, format("%d", i), call->label, format_sizes(&call->sizes),
                  format("%d", timed->variant),
                  format_seconds(timed->seconds - timed->compile_seconds));
        if (timed->compiled)
            table_last_cell(&rows, &names,
                            format("after compiling for %s%s%s",
                                   format_seconds(timed->compile_seconds),
                                   timed->reason ? ": " : "", timed->reason ? timed->reason : ""));
    }
    text out = {.owner = scratch()};
    table_write_text(&rows, "", &out);
    text_format(&out, "%d compile%s", stats->compiles, plural(stats->compiles));
    if (stats->compile_seconds > 0)
        text_format(&out, stats->compiles ? " in %s" : "; %s to trace and load from the cache",
                    format_seconds(stats->compile_seconds));
    text_add(&out, "\n");
    return text_string(&out);
}

static const char *calls_json(const dg_call_log *log, const dg_stats *stats)
{
    json_t *document = document_new();
    put_integer(document, "compiles", stats->compiles);
    put_real(document, "compile_seconds", stats->compile_seconds);
    json_t *calls = put_array(document, "calls");
    for (int i = 0; i < log->calls.count; i++) {
        const logged_call *call = &log->calls.items[i];
        json_t *object = put_object(calls, NULL);
        put_string(object, "input", call->label);
        put_sizes(object, "dims", &call->sizes);
        put_integer(object, "variant", call->timed.variant);
        put_bool(object, "compiled", call->timed.compiled);
        put_string(object, "reason", call->timed.reason);
        put_real(object, "seconds", call->timed.seconds - call->timed.compile_seconds);
        put_real(object, "compile_seconds", call->timed.compile_seconds);
    }
    return document_text(document);
}

dg_status dg_report_calls(const dg_call_log *log, const dg_report_options *options,
                          const char **out)
{
    CATCH(frame)
        return error_status();
    EXPECT_NOT_NULL(log);
    dg_stats stats = function_stats(log->function);
    bool is_json = is_json_format(report_options_read(options).format);
    return return_document(is_json ? calls_json(log, &stats) : calls_text(log, &stats), out);
}
