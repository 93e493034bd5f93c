/* The public functions pass their arguments on in the right places. The samples test the rest. */
#include <dimguard/dimguard.h>

#include "tests/frontend/ops/sample.h"
#include "tests/support/testing.h"

TEST(elementwise_and_new_tensors)
{
    assert_ok(dg_scope_begin());
    dg_tensor *x = COUNTING(4);
    dg_tensor *is_low = dg_lt(x, dg_integer(2));
    assert_gives(dg_pow(dg_sub(x, dg_float(1)), dg_integer(3)), "float32[4]=-1,0,1,8");
    assert_gives(dg_clamp(x, dg_float(1), dg_float(2)), "float32[4]=1,1,2,2");
    assert_gives(dg_where(is_low, x, dg_float(9)), "float32[4]=0,1,9,9");
    assert_gives(dg_masked_fill(x, is_low, dg_float(9)), "float32[4]=9,9,2,3");
    assert_gives(dg_masked_select(x, is_low), "float32[2]=0,1");
    assert_gives(dg_arange(7, 0, -3), "int64[3]=7,4,1");
    assert_gives(dg_zeros(DG_SHAPE(dg_size(x, 0), 1), DG_INT8), "int8[4,1]=0,0,0,0");
    assert_gives(dg_full(DG_NO_SIZES, dg_float(2.5), DG_FLOAT64), "float64[]=2.5");
    assert_ok(dg_scope_end());
}

TEST(rearranging_and_indexing)
{
    assert_ok(dg_scope_begin());
    dg_tensor *x = COUNTING(2, 2);
    dg_tensor *swaps = dg_flip(dg_arange(0, 2, 1), DG_AXES(0));
    dg_tensor *firsts = dg_zeros(DG_SHAPE(2, 2), DG_INT64);
    assert_gives(dg_pad(x, DG_SHAPE(1, 0, -1, 1), 9), "float32[2,3]=9,2,3,9,9,9");
    assert_gives(dg_stack(DG_TENSORS(swaps, dg_neg(swaps)), 1), "int64[2,2]=1,-1,0,0");
    assert_gives(dg_repeat(swaps, DG_SHAPE(2)), "int64[4]=1,0,1,0");
    assert_gives(dg_repeat_interleave(swaps, 3, 0), "int64[6]=1,1,1,0,0,0");
    assert_gives(dg_tril(x, -1), "float32[2,2]=0,0,2,0");
    assert_gives(dg_embedding(x, swaps), "float32[2,2]=2,3,0,1");
    assert_gives(dg_index_select(x, 1, swaps), "float32[2,2]=1,0,3,2");
    assert_gives(dg_gather(x, 1, firsts), "float32[2,2]=0,0,2,2");
    assert_gives(dg_scatter(x, 1, firsts, dg_neg(x)), "float32[2,2]=-1,1,-3,3");
    assert_gives(dg_scatter_add(x, 0, firsts, x), "float32[2,2]=2,5,2,3");
    assert_ok(dg_scope_end());
}

TEST(reductions_and_selections)
{
    assert_ok(dg_scope_begin());
    dg_tensor *x = COUNTING(2, 3);
    assert_gives(dg_var(x, DG_AXES(0), 1, false), "float32[3]=4.5,4.5,4.5");
    assert_gives(dg_argmax(x, 0, true), "int64[1,3]=1,1,1");
    assert_gives(dg_cumsum(x, 1), "float32[2,3]=0,1,3,3,7,12");
    assert_gives(dg_sort(x, 0, true).values, "float32[2,3]=3,4,5,0,1,2");
    assert_gives(dg_topk(x, 2, 1, false).indices, "int64[2,2]=0,1,0,1");
    assert_ok(dg_scope_end());
}

TEST(layers)
{
    assert_ok(dg_scope_begin());
    dg_tensor *pair = COUNTING(2);
    dg_tensor *square = COUNTING(2, 2);
    dg_tensor *line = COUNTING(1, 1, 7);
    dg_tensor *plane = COUNTING(1, 2, 2, 2);
    assert_gives(dg_linear(pair, square, pair), "float32[2]=1,4");
    assert_gives(dg_layer_norm(pair, pair, dg_add(pair, dg_float(2)), 0.75), "float32[2]=2,3.5");
    assert_gives(dg_rms_norm(pair, NULL, 3.5), "float32[2]=0,0.5");
    assert_gives(
        dg_scaled_dot_product_attention(square, dg_sub(square, square), square, NULL, true),
        "float32[2,2]=0,1,1,2");
    assert_gives(dg_conv1d(line, COUNTING(1, 1, 2), NULL, 3, 0, 2, 1), "float32[1,1,2]=2,5");
    assert_gives(dg_conv2d(plane, COUNTING(2, 1, 2, 2), pair, 3, 1, 1, 2), "float32[1,2,1,1]=0,29");
    assert_gives(dg_max_pool1d(line, 3, 4, 1), "float32[1,1,2]=1,5");
    assert_gives(dg_avg_pool2d(plane, 2, 1, 0), "float32[1,2,1,1]=1.5,5.5");
    assert_ok(dg_scope_end());
}

TEST(losses)
{
    assert_ok(dg_scope_begin());
    dg_tensor *even = dg_zeros(DG_SHAPE(2, 4), DG_FLOAT32);
    dg_tensor *classes = dg_arange(3, DG_IGNORED_CLASS - 1, DG_IGNORED_CLASS - 3);
    assert_gives(dg_cross_entropy(even, classes, DG_REDUCTION_NONE), "float32[2]=1.3862944,0");
    assert_gives(dg_cross_entropy(even, classes, DG_REDUCTION_MEAN), "float32[]=1.3862944");
    assert_gives(dg_mse_loss(COUNTING(2, 2), COUNTING(2), DG_REDUCTION_SUM), "float32[]=8");
    assert_ok(dg_scope_end());
}

TEST(a_pool_keeps_channels_last)
{
    assert_ok(dg_scope_begin());
    dg_tensor *images = dg_contiguous_as(COUNTING(2, 3, 4, 4), DG_CHANNELS_LAST);
    assert_int_equal(dg_int_value(dg_stride(dg_max_pool2d(images, 2, 2, 0), 1)), 1);
    assert_int_equal(dg_int_value(dg_stride(dg_max_pool2d(dg_contiguous(images), 2, 2, 0), 1)), 4);
    assert_ok(dg_scope_end());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(elementwise_and_new_tensors),
        cmocka_unit_test(rearranging_and_indexing),
        cmocka_unit_test(reductions_and_selections),
        cmocka_unit_test(layers),
        cmocka_unit_test(losses),
        cmocka_unit_test(a_pool_keeps_channels_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
