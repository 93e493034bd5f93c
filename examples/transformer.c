/* A small transformer written in C, compiled and called with changing sizes. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <dimguard/dimguard.h>

enum {
    VOCABULARY = 1000,
    POSITIONS = 128,
    WIDTH = 64,
    HEADS = 4,
    LAYERS = 2,
};

typedef struct layer {
    dg_tensor *query, *key, *value, *mix, *up, *down;
} layer;

typedef struct weights {
    dg_tensor *words, *positions;
    layer layers[LAYERS];
} weights;

/* [batch, length, WIDTH] becomes [batch, HEADS, length, WIDTH / HEADS]. */
static dg_tensor *project_heads(dg_tensor *x, dg_tensor *weight)
{
    dg_shape split = DG_SHAPE(dg_size(x, 0), dg_size(x, 1), HEADS, WIDTH / HEADS);
    return dg_transpose(dg_reshape(dg_linear(x, weight, NULL), split), 1, 2);
}

static dg_tensor *attend(dg_tensor *x, const layer *w)
{
    dg_tensor *heads =
        dg_scaled_dot_product_attention(project_heads(x, w->query), project_heads(x, w->key),
                                        project_heads(x, w->value), NULL, true);
    return dg_linear(dg_flatten(dg_transpose(heads, 1, 2), 2, 3), w->mix, NULL);
}

static dg_tensor *feed_forward(dg_tensor *x, const layer *w)
{
    return dg_linear(dg_gelu(dg_linear(x, w->up, NULL)), w->down, NULL);
}

static dg_tensor *normalize(dg_tensor *x)
{
    return dg_layer_norm(x, NULL, NULL, 1e-5);
}

/* The model: it runs op by op on real tensors, and is traced on fake ones. */
static void transformer(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    const weights *w = user;
    dg_tensor *tokens = inputs[0];
    dg_tensor *places = dg_narrow(w->positions, 0, 0, dg_size(tokens, 1));
    dg_tensor *x = dg_add(dg_embedding(w->words, tokens), places);
    for (int i = 0; i < LAYERS; i++) {
        x = dg_add(x, attend(normalize(x), &w->layers[i]));
        x = dg_add(x, feed_forward(normalize(x), &w->layers[i]));
    }
    outputs[0] = normalize(x);
}

static void explain_error(void)
{
    const char *report = "error: out of memory\n";
    dg_report_error(dg_last_error(), NULL, &report);
    printf("%s", report);
}

static void must(dg_status status)
{
    if (status == DG_OK)
        return;
    explain_error();
    exit(EXIT_FAILURE);
}

/* Stand-ins for trained values. Frozen weights are packed once, when a variant compiles. */
static dg_tensor *new_weight(int rows, int columns)
{
    static int serial;
    dg_tensor *count = dg_to(dg_arange(0, rows * columns, 1), DG_FLOAT32);
    dg_tensor *noise = dg_sin(dg_mul(count, dg_float(sqrt(++serial + 0.5))));
    return dg_freeze(dg_reshape(dg_div(noise, dg_float(sqrt(columns))), DG_SHAPE(rows, columns)));
}

static weights new_weights(void)
{
    weights w = {.words = new_weight(VOCABULARY, WIDTH)};
    w.positions = new_weight(POSITIONS, WIDTH);
    for (layer *next = w.layers; next < w.layers + LAYERS; next++) {
        next->query = new_weight(WIDTH, WIDTH);
        next->key = new_weight(WIDTH, WIDTH);
        next->value = new_weight(WIDTH, WIDTH);
        next->mix = new_weight(WIDTH, WIDTH);
        next->up = new_weight(4 * WIDTH, WIDTH);
        next->down = new_weight(WIDTH, 4 * WIDTH);
    }
    return w;
}

static double largest_difference(dg_tensor *a, dg_tensor *b)
{
    float largest = 0;
    must(dg_read(dg_amax(dg_abs(dg_sub(a, b)), DG_ALL_AXES, false), &largest, sizeof largest));
    return largest;
}

/* Calls the compiled function, and compares its result with eager mode's. */
static void call(dg_function *function, dg_model *model, int batch, int length)
{
    must(dg_scope_begin());
    dg_tensor *ids = dg_remainder(dg_arange(0, 7 * batch * length, 7), dg_integer(VOCABULARY));
    dg_tensor *tokens = dg_reshape(ids, DG_SHAPE(batch, length));
    dg_tensor *compiled = NULL;
    dg_tensor *eager = NULL;
    must(dg_call(function, &tokens, &compiled));
    dg_call_info info = *dg_last_call();
    must(dg_model_run_eager(model, &tokens, &eager));

    printf("batch=%d, length=%-3d  variant %d, within %.0e of eager", batch, length, info.variant,
           largest_difference(compiled, eager));
    if (info.compiled)
        printf("; %scompiled in %.0f ms", info.reason ? "re" : "", 1e3 * info.compile_seconds);
    if (info.compiled && info.reason)
        printf("\n    because %s", info.reason);
    putchar('\n');
    must(dg_scope_end());
}

static void show_guards(dg_function *function)
{
    const char *report = NULL;
    must(dg_report_guards(function, NULL, &report));
    printf("\n%s", report);
}

/* Takes a declaration for each dim, or NULL for both to declare nothing. */
static dg_function *compile(dg_model *model, const char *batch, const char *length)
{
    const char *dims[] = {batch, length};
    dg_options options = {.size = sizeof options, .dims = dims, .dim_count = batch ? 2 : 0};
    dg_function *function = NULL;
    must(dg_compile(model, &options, &function));
    return function;
}

int main(void)
{
    must(dg_scope_begin());
    weights w = new_weights();
    dg_model *model = NULL;
    must(dg_model_new(transformer, 1, 1, &w, &model));
    must(dg_model_describe_input(model, 0, "tokens", DG_INT64, "batch, length"));

    puts("== 1. Nothing declared: a dim is a constant until it changes, which costs a recompile\n");
    dg_function *function = compile(model, NULL, NULL);
    call(function, model, 2, 9);
    call(function, model, 2, 11);
    call(function, model, 2, 30);
    show_guards(function);
    dg_function_free(function);

    puts("\n== 2. Declared batch=1:8 and length=1:256: the proof fails before anything runs\n");
    function = compile(model, "batch=1:8", "length=1:256");
    if (dg_prepare(function, NULL) != DG_ERROR_CONSTRAINT_VIOLATION)
        return EXIT_FAILURE;
    explain_error();
    dg_function_free(function);

    puts("\n== 3. With that fix: one compile is proven to serve every declared size\n");
    function = compile(model, "batch=1:8", "length=1:128");
    call(function, model, 2, 9);
    call(function, model, 1, 1);
    call(function, model, 8, 5);
    call(function, model, 1, 128);
    show_guards(function);
    dg_function_free(function);

    dg_model_free(model);
    must(dg_scope_end());
    return EXIT_SUCCESS;
}
