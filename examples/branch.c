/* Compiles both sides of a branch on a size, and prints their guards. */
#include <stdio.h>

#include <dimguard/dimguard.h>

static dg_tensor *sin_or_cos(dg_tensor *x)
{
    if (dg_int_eq(dg_size(x, 0), 3))
        return dg_sin(x);
    return dg_cos(x);
}

int main(void)
{
    const char *dims[] = {"n=2:5"};
    dg_options options = {.size = sizeof options, .dims = dims, .dim_count = 1, .cover = true};
    dg_model *model = NULL;
    dg_function *function = NULL;
    const char *report = NULL;
    bool failed = dg_model_new_unary(sin_or_cos, &model) ||
                  dg_model_describe_input(model, 0, "x", DG_FLOAT32, "n, 2") ||
                  dg_compile(model, &options, &function) || dg_prepare(function, NULL) ||
                  dg_report_guards(function, NULL, &report);
    (void)fputs(failed ? dg_last_error()->message : report, stdout);
    dg_function_free(function);
    dg_model_free(model);
    return failed;
}
