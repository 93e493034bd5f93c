/* The three uses: compiling with bounded dims, inspecting guards, and replaying recompiles. */
#include <dimguard/dimguard.h>

#include "check.h"

static dg_tensor *body(dg_tensor *x)
{
    return dg_int_eq(dg_size(x, 0), 3) ? dg_neg(x) : dg_add(x, x);
}

static void print_words(const char *label, const char *const *words, int count)
{
    printf("%s:", label);
    for (int i = 0; i < count; i++)
        printf(" %s", words[i]);
    printf("\n");
}

static void refuse_branch(dg_model *model, dg_options options)
{
    dg_function *function = NULL;
    const dg_proof *proof = NULL;
    CHECK(dg_compile(model, &options, &function));
    dg_status status = dg_prove(function, NULL, &proof);
    const dg_error *error = dg_last_error();
    printf("%s, exit status %d, at %s=%d\n", dg_status_name(status), dg_status_exit_code(status),
           error->counterexample_dims[0], (int)error->counterexample_sizes[0]);
    print_words("fix", error->fix, error->fix_count);
    dg_function_free(function);
}

static void cover_branch(dg_model *model, dg_options options)
{
    options.cover = true;
    dg_function *function = NULL;
    CHECK(dg_compile(model, &options, &function));
    for (int64_t n = 2; n <= 4; n++) {
        float values[] = {1, 2, 3, 4};
        dg_tensor *x = dg_tensor_wrap(DG_FLOAT32, 1, &n, NULL, values);
        dg_tensor *y = NULL;
        CHECK(dg_call(function, &x, &y));
        const dg_variant_info *variant = dg_function_variant(function, dg_last_call()->variant);
        CHECK(dg_read(y, values, (size_t)n * sizeof(float)));
        printf("n=%d: %g under %s\n", (int)n, values[n - 1], variant->guards.items[0]->expr);
    }
    dg_stats stats = {.size = sizeof stats};
    const dg_coverage *coverage = NULL;
    CHECK(dg_function_stats(function, &stats));
    CHECK(dg_function_coverage(function, &coverage));
    printf("%d compiles, %d calls, covered: %d\n", stats.compiles, (int)stats.calls,
           coverage->covered);
    dg_function_free(function);
}

static void compare_policies(dg_model *model, dg_options options)
{
    options.cover = true;
    const dg_stream *stream = NULL;
    const dg_replay *replay = NULL;
    dg_replay_options how = {.size = sizeof how, .compare = true};
    CHECK(dg_stream_new((const char *[]){"n"}, 1, (int64_t[]){2, 4, 5, 4}, 4, &stream));
    CHECK(dg_replay_stream(model, &options, stream, &how, &replay));
    for (int i = 0; i < replay->run_count; i++)
        printf("%s: %d\n", replay->runs[i]->policy, replay->runs[i]->compiles);
}

int main(void)
{
    dg_options options = {
        .size = sizeof options, .dims = (const char *[]){"n=2:5"}, .dim_count = 1};
    dg_model *model = NULL;
    CHECK(dg_scope_begin());
    CHECK(dg_model_new_unary(body, &model));
    CHECK(dg_model_describe_input(model, 0, "x", DG_FLOAT32, "n"));
    refuse_branch(model, options);
    cover_branch(model, options);
    compare_policies(model, options);
    dg_model_free(model);
    (void)dg_scope_end();
    return 0;
}
