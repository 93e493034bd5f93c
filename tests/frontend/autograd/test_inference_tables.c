/* Replays PyTorch's inference-mode table on real tensors, on fake ones and through a compiled call.
 */
#include "tests/jit/harness.h"
#include "tests/support/tables.h"

typedef enum medium {
    ON_REAL,
    ON_FAKE,
    COMPILED,
} medium;

static medium tested;

static dg_status begin_mode(const char *name)
{
    if (strcmp(name, "inference") == 0)
        return dg_inference_mode_begin(true);
    return dg_grad_mode_begin(strcmp(name, "normal") == 0);
}

static dg_tensor *make_subject(const char *kind, bool requires_grad)
{
    bool is_inference = strcmp(kind, "inference") == 0;
    assert_ok(dg_inference_mode_begin(is_inference));
    dg_tensor *leaf = dg_set_requires_grad(dg_ones(DG_SHAPE(2, 3), DG_FLOAT32), requires_grad);
    assert_ok(dg_mode_end());
    if (is_inference || strcmp(kind, "leaf") == 0)
        return leaf;
    dg_tensor *base = dg_clone(leaf);
    if (strcmp(kind, "non_leaf") == 0)
        return base;
    assert_ok(begin_mode(strcmp(kind, "inference_view") == 0 ? "inference" : "no_grad"));
    dg_tensor *view = dg_view(base, DG_SHAPE(2, 3));
    assert_ok(dg_mode_end());
    return view;
}

static void apply_row(dg_tensor *const *inputs, dg_tensor **outputs, void *row)
{
    dg_tensor *x = inputs[0];
    dg_tensor *p = inputs[1];
    dg_tensor *w = inputs[2];
    if (has_text(row, "op", "x*x"))
        *outputs = dg_mul(x, x);
    if (has_text(row, "op", "x.mul_(2)"))
        *outputs = dg_mul_(x, dg_integer(2));
    if (has_text(row, "op", "x.view(6)"))
        *outputs = dg_view(x, DG_SHAPE(6));
    if (has_text(row, "op", "add(p,p,out=x)"))
        *outputs = dg_add_out(p, p, x);
    if (has_text(row, "op", "add(x,x,out=p)"))
        *outputs = dg_add_out(x, x, p);
    if (has_text(row, "op", "x+w"))
        *outputs = dg_add(x, w);
    if (has_text(row, "op", "x*w"))
        *outputs = dg_mul(x, w);
    if (has_text(row, "op", "cat(x,w)"))
        *outputs = dg_cat(DG_TENSORS(x, w), 0);
    if (has_text(row, "op", "x.add_(w)"))
        *outputs = dg_add_(x, w);
    if (has_text(row, "op", "w.add_(x)"))
        *outputs = dg_add_(w, x);
}

static dg_status status_of_label(json_t *object, const char *key)
{
    static const struct {
        const char *label;
        dg_status status;
    } labels[] = {
        {"inference_view_inplace", DG_ERROR_INFERENCE_VIEW_UPDATE},
        {"no_grad_view_inplace", DG_ERROR_NO_GRAD_VIEW_UPDATE},
        {"leaf_inplace", DG_ERROR_LEAF_UPDATE},
        {"out_requires_grad", DG_ERROR_OUT_REQUIRES_GRAD},
        {"inference_view_stale", DG_ERROR_INFERENCE_VIEW_STALE},
        {"no_grad_view_stale", DG_ERROR_NO_GRAD_VIEW_STALE},
    };
    for (int i = 0; i < COUNT_OF(labels); i++) {
        if (has_text(object, key, labels[i].label))
            return labels[i].status;
    }
    assert_null(json_object_get(object, key));
    return DG_OK;
}

/* For an inference tensor outside the mode, our rules are stricter than the recorded ones. */
static dg_status wanted_status(json_t *row)
{
    if (!has_text(row, "subject", "inference") || has_text(row, "mode", "inference"))
        return status_of_label(row, "error");
    if (has_text(row, "op", "x*x"))
        return DG_OK;
    bool is_alone = has_text(row, "op", "x.mul_(2)") || has_text(row, "op", "x.view(6)");
    return is_alone ? DG_ERROR_NEEDS_INFERENCE_MODE : DG_ERROR_INFERENCE_MIXED;
}

static bool flag_at(json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static bool result_agrees(dg_tensor *y, json_t *wanted)
{
    const char *name = NULL;
    dg_status status = dg_grad_fn(y, &name);
    return dg_is_inference(y) == flag_at(wanted, "is_inference") &&
           dg_requires_grad(y) == flag_at(wanted, "requires_grad") &&
           dg_is_leaf(y) == flag_at(wanted, "is_leaf") &&
           status == status_of_label(wanted, "grad_fn_error") &&
           (status != DG_OK || (name == NULL) == dg_is_leaf(y));
}

static dg_status run_row(json_t *row, dg_tensor *const *inputs, dg_tensor **y)
{
    subject f = compile_model(model_of(apply_row, 3, row), OPTIONS(.threads = 1));
    assert_ok(begin_mode(json_string_value(json_object_get(row, "mode"))));
    dg_status status = tested == COMPILED ? dg_call(f.function, inputs, y)
                                          : dg_model_run_eager(f.model, inputs, y);
    assert_ok(dg_mode_end());
    return status;
}

static bool row_agrees(json_t *row)
{
    CATCH(frame)
        raise_again();
    dg_tensor *x = make_subject(json_string_value(json_object_get(row, "subject")),
                                flag_at(row, "requires_grad"));
    dg_tensor *y = NULL;
    int64_t before = 0;
    int64_t after = 0;
    bool has_version = dg_version_counter(x, &before) == DG_OK;
    dg_status status =
        run_row(row, INPUTS(x, make_subject("leaf", false), make_subject("non_leaf", true)), &y);
    (void)dg_version_counter(x, &after);
    bool passed = status == DG_OK;
    bool agrees = status == wanted_status(row) && dg_is_fake(x) == (tested == ON_FAKE) &&
                  (!passed || result_agrees(y, json_object_get(row, "result"))) &&
                  has_version != json_is_null(json_object_get(row, "version_moved")) &&
                  (after != before) == flag_at(row, "version_moved");
    if (tested == ON_FAKE)
        return agrees;
    bool has_changed = !tensors_agree(x, dg_ones(DG_SHAPE(2, 3), DG_FLOAT32));
    return agrees && has_changed == (passed && flag_at(row, "values_changed"));
}

TEST(real_tensors_follow_the_table)
{
    tested = ON_REAL;
    replay_table("inference_mode.jsonl", row_agrees);
}

TEST(fake_tensors_follow_the_table)
{
    tested = ON_FAKE;
    assert_ok(dg_fake_mode_begin(NULL));
    replay_table("inference_mode.jsonl", row_agrees);
    assert_ok(dg_mode_end());
}

TEST(compiled_calls_follow_the_table)
{
    tested = COMPILED;
    replay_table("inference_mode.jsonl", row_agrees);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(real_tensors_follow_the_table),
        cmocka_unit_test(fake_tensors_follow_the_table),
        cmocka_unit_test(compiled_calls_follow_the_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
