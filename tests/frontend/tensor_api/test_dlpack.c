/* DLPack tensors that cannot be taken or given are refused, and their owner still gets them back.
 */
#include "frontend/tensor_api/dlpack.h"
#include "tests/jit/harness.h"

static int deletions;

static void count_deletion(dlpack_managed *self)
{
    (void)self;
    deletions++;
}

TEST(another_version_or_device_is_refused_and_deleted_once)
{
    const struct {
        uint32_t major;
        int32_t device_type;
        dg_status kind;
    } cases[] = {{DLPACK_MAJOR, DLPACK_CPU, DG_OK},
                 {DLPACK_MAJOR + 1, DLPACK_CPU, DG_ERROR_UNSUPPORTED},
                 {DLPACK_MAJOR, 8, DG_ERROR_DEVICE}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        dlpack_tensor bytes = {
            (uint8_t[]){7, 8}, cases[i].device_type,   .rank = 1, .code = 1, .bits = 8,
            .lanes = 1,        .sizes = (int64_t[]){2}};
        dlpack_managed given = {cases[i].major, .deleter = count_deletion, .tensor = bytes};
        deletions = 0;
        assert_ok(dg_scope_begin());
        assert_status(dg_tensor_status(dg_from_dlpack(&given)), cases[i].kind);
        assert_int_equal(deletions, cases[i].kind != DG_OK);
        assert_status(dg_scope_end(), cases[i].kind);
        assert_int_equal(deletions, 1);
    }
}

TEST(a_frozen_tensor_leaves_only_in_a_form_that_says_so)
{
    dg_tensor *x = sample(2, 3);
    assert_true(tensors_agree(dg_from_legacy_dlpack(dg_to_legacy_dlpack(dg_t(x))), dg_t(x)));
    assert_null(dg_to_legacy_dlpack(dg_freeze(x)));
    assert_contains(dg_last_error()->message, "read-only");
    assert_status(dg_tensor_status(dg_zero_(dg_from_dlpack(dg_to_dlpack(x)))), DG_ERROR_FROZEN);
}

TEST(a_negative_stride_gives_a_copy_that_cannot_be_changed)
{
    uint8_t data[] = {0, 1, 2, 3, 4, 5};
    dlpack_tensor reversed = {data,
                              DLPACK_CPU,
                              .rank = 2,
                              .code = 1,
                              .bits = 8,
                              .lanes = 1,
                              .byte_offset = 4,
                              .sizes = (int64_t[]){2, 3},
                              .strides = (int64_t[]){1, -2}};
    deletions = 0;
    dlpack_managed given = {DLPACK_MAJOR, .deleter = count_deletion, .tensor = reversed};
    dg_tensor *x = dg_from_dlpack(&given);
    assert_int_equal(deletions, 1);
    uint8_t got[sizeof data];
    assert_ok(dg_read(x, got, sizeof got));
    assert_memory_equal(got, ((uint8_t[]){4, 2, 0, 5, 3, 1}), sizeof got);
    assert_status(dg_tensor_status(dg_zero_(x)), DG_ERROR_FROZEN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(another_version_or_device_is_refused_and_deleted_once),
        cmocka_unit_test(a_frozen_tensor_leaves_only_in_a_form_that_says_so),
        cmocka_unit_test(a_negative_stride_gives_a_copy_that_cannot_be_changed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
