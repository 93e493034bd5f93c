/* What stays on the GPU: checks of indices, copies of views, and the caches of sessions. */
#include "runtime/device.h"
#include "tests/gpu/gpu.h"
#include "tests/jit/harness.h"

#define WIDTH 8

static dg_tensor *indices(int64_t count, const int64_t *values)
{
    return dg_to_device(dg_tensor_new(DG_INT64, 1, &count, values), "cuda");
}

static void looks_up_twice(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    outputs[0] = dg_index_select(inputs[0], 0, dg_index_select(inputs[1], 0, inputs[2]));
}

TEST(indices_are_checked_on_the_gpu_with_one_wait)
{
    subject f =
        compile_model(model_of(looks_up_twice, 3, NULL), OPTIONS(.policy = DG_POLICY_DYNAMIC));
    dg_tensor *inputs[] = {indices(3, (int64_t[]){10, 20, 30}),
                           indices(4, (int64_t[]){2, 0, 1000, -1}), NULL};
    static const struct {
        int64_t last;
        const char *message;
    } cases[] = {{1, NULL},
                 {4, "index 4 is out of range for a size of 4"},
                 {1, NULL},
                 {2, "index 1000 is out of range for a size of 3"},
                 {3, "index -1 is out"},
                 {INT64_MIN, "index -9223372036854775808 is out"},
                 {1, NULL}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        int64_t picks[300] = {[299] = cases[i].last};
        inputs[2] = indices(COUNT_OF(picks), picks);
        dg_tensor *y = NULL;
        mock.counts.waits = 0;
        mock.downloaded_bytes = 0;
        assert_status(dg_call(f.function, inputs, &y), cases[i].message ? DG_ERROR_INDEX : DG_OK);
        if (cases[i].message) {
            assert_contains(dg_last_error()->message, cases[i].message);
            continue;
        }
        assert_counted(mock.counts.waits, 1, 1);
        assert_counted(mock.downloaded_bytes, sizeof(int64_t), sizeof(int64_t));
        assert_ok(dg_read(y, picks, sizeof picks));
        assert_true(picks[0] == 30 && picks[299] == 10);
    }
}

static void attends(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    outputs[0] = dg_scaled_dot_product_attention(inputs[0], inputs[1], inputs[2], NULL, true);
}

TEST(the_causal_attention_op_stores_neither_mask_nor_scores)
{
    dg_tensor *heads[3];
    for (int i = 0; i < COUNT_OF(heads); i++)
        heads[i] = dg_zeros(DG_SHAPE(1, 16, 8192, 64), DG_FLOAT16);
    subject f = compile_model(model_of(attends, 3, NULL), OPTIONS(.policy = DG_POLICY_STATIC));
    assert_ok(dg_prepare(f.function, heads));
    assert_int_equal(dg_function_variant(f.function, 0)->workspace_bytes, 0);
}

/* Of those sizes, with its axes in a random order in memory and random gaps. */
static rt_tensor random_view(rng *random, rt_tensor view, char *memory)
{
    int64_t step = rng_between(random, 1, 2);
    int first = (int)rng_between(random, 0, 3);
    for (int i = (int)view.rank - 1; i >= 0; i--) {
        int axis = (i + first) % (int)view.rank;
        view.strides[axis] = step;
        step *= view.sizes[axis] + (rng_between(random, 0, 2) == 0);
    }
    view.data = memory + rng_between(random, 0, 3) * (int64_t)dg_dtype_size((dg_dtype)view.dtype);
    return view;
}

static rt_tensor moved(rt_tensor view, const rt_tensor *from, const rt_tensor *to)
{
    view.data = (char *)to->data + ((char *)view.data - (char *)from->data);
    view.device = to->device;
    return view;
}

TEST(copies_between_views_match_the_hosts_and_never_pass_through_it)
{
    static const dg_dtype dtypes[] = {DG_UINT8, DG_INT16, DG_FLOAT32, DG_INT64};
    enum {
        BYTES = 1 << 15
    };
    for (int seed = 0; seed < 100; seed++) {
        rng random = {(uint64_t)seed};
        rt_tensor host = rt_tensor_describe(DG_UINT8, 1, (int64_t[]){BYTES});
        char *bytes = host.data = ARENA_ARRAY(scratch(), char, BYTES);
        for (int i = 0; i < BYTES; i++)
            bytes[i] = (char)rng_between(&random, 0, UINT8_MAX);
        rt_tensor gpu = rt_tensor_on_device(&host, RT_FIRST_GPU);
        rt_buffer_defer(scratch(), gpu.buffer);
        int64_t sizes[] = {rng_between(&random, 1, 8), rng_between(&random, 1, 8),
                           rng_between(&random, 1, 8)};
        rt_tensor plain = rt_tensor_describe(dtypes[seed % 4], seed / 4 % 4, sizes);
        rt_tensor from = random_view(&random, plain, bytes);
        rt_tensor to = random_view(&random, plain, bytes + (seed % 5 ? BYTES / 2 : 0));
        mock.downloaded_bytes = 0;
        rt_device_copy((rt_tensor[]){moved(to, &host, &gpu)},
                       (rt_tensor[]){moved(from, &host, &gpu)});
        assert_int_equal(mock.downloaded_bytes, 0);
        rt_device_copy(&to, &from);
        rt_tensor got = rt_tensor_on_device(&gpu, RT_CPU);
        assert_memory_equal(rt_buffer_defer(scratch(), got.buffer)->data, bytes, BYTES);
    }
}

/* x is appended to one state, and written into another at a slot. */
static void remembers(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    (void)user;
    dg_tensor *x = inputs[0];
    outputs[1] = dg_cat(DG_TENSORS(inputs[2], x), 1);
    outputs[2] =
        dg_scatter(inputs[3], 1, dg_expand(inputs[1], DG_SHAPE(dg_size(x, 0), 1, WIDTH)), x);
    outputs[0] =
        dg_add(dg_sum(outputs[1], DG_AXES(1, 2), false), dg_sum(outputs[2], DG_AXES(1, 2), false));
}

static void free_session(void *session)
{
    dg_session_free(session);
}

static dg_session *new_session(void)
{
    static const char *const ports[][2] = {
        {"x", "b, 1, 8"}, {"slot", "1"}, {"grown", "b, past, 8"}, {"slots", "b, 4, 8"}};
    dg_model *model = NULL;
    assert_ok(dg_model_new(remembers, COUNT_OF(ports), 3, NULL, &model));
    for (int i = 0; i < COUNT_OF(ports); i++)
        assert_ok(dg_model_describe_input(model, i, ports[i][0], i == 1 ? DG_INT64 : DG_FLOAT32,
                                          ports[i][1]));
    subject f = compile_model(model, OPTIONS(DIMS("b=1:4", "past=0:100000")));
    dg_model_free(model);
    dg_session_options options = {sizeof options, (const char *[]){"grown", "slots"},
                                  (const char *[]){"y1", "y2"}, .state_count = 2};
    dg_session *session = NULL;
    assert_ok(dg_function_session(f.function, &options, &session));
    arena_defer(scratch(), free_session, session);
    return session;
}

/* The first row gets the value, and the second its double. Returns the first's sum, or -1. */
static float step(dg_session *session, float value, int64_t slot)
{
    float x[2][WIDTH] = {{value}, {0, 2 * value}};
    float y[2] = {0};
    dg_buffer inputs[] = {{DG_FLOAT32, 3, {2, 1, WIDTH}, .data = x},
                          {DG_INT64, 1, {1}, .data = &slot}};
    return dg_session_run(session, inputs, &(dg_buffer){.data = y, .capacity = sizeof y}) ? -1
                                                                                          : y[0];
}

TEST(a_cache_grows_on_the_gpu_and_never_leaves_it)
{
    dg_session *session = new_session();
    size_t free_bytes = mock.free_bytes;
    assert_true(step(session, 1, 0) == 2);
    for (int count = 2; count <= 300; count++) {
        mock.uploaded_bytes = mock.downloaded_bytes = 0;
        assert_true(step(session, 1, 0) == (float)count + 1);
        assert_counted(mock.uploaded_bytes + mock.downloaded_bytes, 1, 128);
    }
    assert_counted(free_bytes - mock.free_bytes, 1, sizeof(float) * 2 * WIDTH * 300 * 4);
}

TEST(a_cache_on_the_gpu_can_fail_fork_be_reordered_and_be_read)
{
    dg_session *session = new_session();
    assert_true(step(session, 1, 0) == 1 + 1);
    assert_true(step(session, 10, 1) == 11 + 11);
    assert_true(step(session, 500, 4) == -1);
    assert_int_equal(dg_last_error()->kind, DG_ERROR_INDEX);
    dg_session *fork = NULL;
    assert_ok(dg_session_fork(session, &fork));
    arena_defer(scratch(), free_session, fork);
    assert_true(step(session, 100, 0) == 111 + 110);
    assert_ok(dg_session_reorder(fork, (int64_t[]){1, 0}, 2));
    assert_true(step(fork, 3, 2) == 25 + 25);
    float grown[2][3][WIDTH];
    assert_ok(dg_session_read_state(fork, "grown",
                                    &(dg_buffer){.data = grown, .capacity = sizeof grown}));
    assert_true(grown[0][1][1] == 20 && grown[0][2][0] == 3 && grown[1][1][0] == 10);
    assert_ok(dg_session_reset(session));
    assert_true(step(session, 7, 3) == 7 + 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(indices_are_checked_on_the_gpu_with_one_wait),
        cmocka_unit_test(the_causal_attention_op_stores_neither_mask_nor_scores),
        cmocka_unit_test(copies_between_views_match_the_hosts_and_never_pass_through_it),
        cmocka_unit_test(a_cache_grows_on_the_gpu_and_never_leaves_it),
        cmocka_unit_test(a_cache_on_the_gpu_can_fail_fork_be_reordered_and_be_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
