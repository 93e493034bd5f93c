/* Each macro of the headers that a whole family of ops shares the form of reaches its own op. */
#include <math.h>

#include "tests/frontend/ops/sample.h"
#include "tests/support/testing.h"

#include <dimguard/dimguard.h>

static dg_tensor *real(double value)
{
    return dg_tensor_new(DG_FLOAT64, 0, NULL, &value);
}

static dg_tensor *whole(int64_t value)
{
    return dg_tensor_new(DG_INT64, 0, NULL, &value);
}

static void expect_number(dg_tensor *tensor, double wanted, const char *call)
{
    double got = 0;
    assert_ok(dg_read(dg_to(tensor, DG_FLOAT64), &got, sizeof got));
    if (!(fabs(got - wanted) <= 1e-9))
        fail_msg("%s is %.12g, not %.12g", call, got, wanted);
}

#define assert_value(tensor, wanted) expect_number(tensor, wanted, #tensor)
#define assert_as_in_libm(name, x) assert_value(dg_##name(real(x)), name(x))

TEST(functions_that_the_c_library_has_too)
{
    assert_as_in_libm(floor, 2.7);
    assert_as_in_libm(ceil, 2.2);
    assert_as_in_libm(sqrt, 0.3);
    assert_as_in_libm(exp, 0.3);
    assert_as_in_libm(expm1, 0.3);
    assert_as_in_libm(log, 0.3);
    assert_as_in_libm(log1p, 0.3);
    assert_as_in_libm(sin, 0.3);
    assert_as_in_libm(cos, 0.3);
    assert_as_in_libm(tan, 0.3);
    assert_as_in_libm(asin, 0.3);
    assert_as_in_libm(acos, 0.3);
    assert_as_in_libm(atan, 0.3);
    assert_as_in_libm(sinh, 0.3);
    assert_as_in_libm(cosh, 0.3);
    assert_as_in_libm(tanh, 0.3);
    assert_as_in_libm(asinh, 0.3);
    assert_as_in_libm(acosh, 1.3);
    assert_as_in_libm(atanh, 0.3);
    assert_as_in_libm(erf, 0.3);
    assert_value(dg_atan2(real(1), real(-2)), atan2(1, -2));
    assert_value(dg_erfc(real(4)), erfc(4));
    assert_value(dg_erfcx(real(4)), exp(16) * erfc(4));
    assert_value(dg_erfinv(real(erf(1.5))), 1.5);
    assert_value(dg_ndtri(real(erfc(M_SQRT2) / 2)), -2);
    assert_value(dg_log2(real(8)), 3);
    assert_value(dg_log10(real(1000)), 3);
    assert_value(dg_lgamma(real(5)), log(24));
    assert_value(dg_digamma(real(1)), -0.5772156649015329);
    assert_value(dg_zeta(real(2), real(1)), M_PI * M_PI / 6);
    assert_value(dg_hypot(real(3), real(-4)), 5);
    assert_value(dg_fmod(real(-7), real(4)), fmod(-7, 4));
}

TEST(other_functions_of_floats)
{
    const double x = 0.75;
    assert_value(dg_rsqrt(real(4)), 0.5);
    assert_value(dg_reciprocal(real(4)), 0.25);
    assert_value(dg_sigmoid(real(x)), 1 / (1 + exp(-x)));
    assert_value(dg_silu(real(x)), x / (1 + exp(-x)));
    assert_value(dg_softplus(real(x)), log1p(exp(x)));
    assert_value(dg_mish(real(x)), x * tanh(log1p(exp(x))));
    assert_value(dg_gelu(real(x)), x / 2 * (1 + erf(x / sqrt(2))));
    assert_value(dg_gelu_tanh(real(x)),
                 x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))));
    dg_tensor *mixed = dg_tensor_new(DG_FLOAT32, 1, (int64_t[]){3}, (float[]){-1.75F, 0.5F, 2.75F});
    assert_gives(dg_round(mixed), "float32[3]=-2,0,3");
    assert_gives(dg_trunc(mixed), "float32[3]=-1,0,2");
    assert_gives(dg_sign(mixed), "float32[3]=-1,1,1");
}

TEST(integers_and_bits)
{
    assert_value(dg_trunc_divide(whole(-7), whole(2)), -3);
    assert_value(dg_floor_divide(whole(-7), whole(2)), -4);
    assert_value(dg_minimum(whole(12), whole(10)), 10);
    assert_value(dg_maximum(whole(10), whole(12)), 12);
    assert_value(dg_bitwise_not(whole(12)), -13);
    assert_value(dg_bitwise_and(whole(12), whole(10)), 8);
    assert_value(dg_bitwise_or(whole(12), whole(10)), 14);
    assert_value(dg_bitwise_xor(whole(12), whole(10)), 6);
    assert_value(dg_bitwise_left_shift(whole(12), whole(2)), 48);
    assert_value(dg_bitwise_right_shift(whole(12), whole(2)), 3);
}

TEST(signed_and_unsigned_operands_give_a_dtype_that_holds_both)
{
    dg_tensor *minus_one = dg_full(DG_SHAPE(1), dg_integer(-1), DG_INT8);
    assert_gives(dg_mul(minus_one, dg_to(minus_one, DG_UINT16)), "int32[1]=-65535");
    assert_gives(dg_mul(minus_one, dg_to(minus_one, DG_UINT32)), "int64[1]=-4294967295");
    assert_status(dg_tensor_status(dg_mul(minus_one, dg_to(minus_one, DG_UINT64))), DG_ERROR_DTYPE);
}

TEST(comparisons_and_logic)
{
    dg_tensor *x = COUNTING(3);
    assert_gives(dg_ne(x, dg_float(1)), "bool[3]=1,0,1");
    assert_gives(dg_le(x, dg_float(1)), "bool[3]=1,1,0");
    assert_gives(dg_ge(x, dg_float(1)), "bool[3]=0,1,1");
    assert_gives(dg_logical_or(x, dg_gt(x, dg_float(1))), "bool[3]=0,1,1");
    assert_gives(dg_logical_xor(x, dg_gt(x, dg_float(1))), "bool[3]=0,1,0");
}

TEST(along_an_axis)
{
    dg_tensor *x = dg_add(COUNTING(2, 2), dg_float(1));
    assert_gives(dg_prod(x, DG_AXES(0), false), "float32[2]=3,8");
    assert_gives(dg_amin(x, DG_AXES(1), true), "float32[2,1]=1,3");
    assert_gives(dg_any(dg_gt(x, dg_float(3)), DG_AXES(1), false), "bool[2]=0,1");
    assert_gives(dg_argmin(dg_neg(x), 0, true), "int64[1,2]=1,1");
    assert_gives(dg_cumprod(x, 1), "float32[2,2]=1,2,3,12");
    assert_gives(dg_logsumexp(x, DG_AXES(1), false), "float32[2]=2.3132617,4.3132617");
    assert_gives(dg_log_softmax(COUNTING(2, 1), 0), "float32[2,1]=-1.3132617,-0.3132617");
    assert_gives(dg_triu(x, 1), "float32[2,2]=0,2,0,0");
    assert_gives(dg_avg_pool1d(COUNTING(1, 1, 5), 2, 3, 1), "float32[1,1,2]=0,2.5");
}

/* The call must return `target`, which starts as 0.25, and leave the value in it. */
#define assert_stores(call, wanted)                                                                \
    do {                                                                                           \
        dg_tensor *target = real(0.25);                                                            \
        assert_ptr_equal(call, target);                                                            \
        expect_number(target, wanted, #call);                                                      \
    } while (0)

TEST(in_place)
{
    assert_stores(dg_abs_(dg_neg_(target)), 0.25);
    assert_stores(dg_relu_(dg_neg_(target)), 0);
    assert_stores(dg_exp_(target), exp(0.25));
    assert_stores(dg_log_(target), log(0.25));
    assert_stores(dg_sqrt_(target), 0.5);
    assert_stores(dg_sin_(target), sin(0.25));
    assert_stores(dg_cos_(target), cos(0.25));
    assert_stores(dg_tanh_(target), tanh(0.25));
    assert_stores(dg_sigmoid_(target), 1 / (1 + exp(-0.25)));
    assert_stores(dg_pow_(target, real(2)), 0.0625);
}

TEST(out_forms)
{
    assert_stores(dg_sub_out(real(2), real(5), target), -3);
    assert_stores(dg_mul_out(real(2), real(5), target), 10);
    assert_stores(dg_div_out(real(2), real(5), target), 0.4);
    assert_stores(dg_pow_out(real(2), real(5), target), 32);
    dg_tensor *product = COUNTING(2);
    assert_ptr_equal(dg_matmul_out(COUNTING(2, 3), COUNTING(3), product), product);
    assert_gives(product, "float32[2]=5,14");
}

TEST(sizes_and_conditions)
{
    assert_int_equal(dg_int_value(dg_int_sub(2, 5)), -3);
    assert_int_equal(dg_int_value(dg_int_div(-7, 2)), -4);
    assert_int_equal(dg_int_value(dg_int_min(5, 2)), 2);
    assert_int_equal(dg_int_value(dg_int_max(2, 5)), 5);
    for (int n = 0; n < 4; n++) {
        dg_cond is_odd = dg_compare(dg_int_mod(n, 2), DG_NE, 0);
        dg_cond is_low = dg_compare(n, DG_LT, 2);
        assert_int_equal(dg_branch(dg_cond_and(is_odd, is_low)), n == 1);
        assert_int_equal(dg_branch(dg_cond_or(is_odd, is_low)), n != 2);
        assert_int_equal(dg_branch(dg_cond_not(is_low)), n >= 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_that_the_c_library_has_too),
        cmocka_unit_test(other_functions_of_floats),
        cmocka_unit_test(integers_and_bits),
        cmocka_unit_test(signed_and_unsigned_operands_give_a_dtype_that_holds_both),
        cmocka_unit_test(comparisons_and_logic),
        cmocka_unit_test(along_an_axis),
        cmocka_unit_test(in_place),
        cmocka_unit_test(out_forms),
        cmocka_unit_test(sizes_and_conditions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
