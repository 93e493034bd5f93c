/* Every op's samples, run eagerly under the cross-check, against what PyTorch gives. */
#include <stdio.h>

#include <dimguard/modes.h>

#include "frontend/ops/arranging/distributions.h"
#include "tests/frontend/ops/sample.h"
#include "tests/support/testing.h"

TEST(samples_give_the_recorded_results)
{
    map recorded = recorded_lines("recorded.txt");
    sample_vec samples = all_samples();
    assert_int_equal(recorded.count, samples.count);
    for (int i = 0; i < samples.count; i++) {
        const char *label = sample_label(&samples.items[i]);
        char *wanted = map_get_string(&recorded, label);
        if (!wanted)
            fail_msg("%s is not recorded yet", label);
        assert_ok(dg_scope_begin());
        sample_call call = sample_parse(&samples.items[i], NULL);
        dg_tensor **leaves = sample_leaves(&call, call.tensors.items);
        assert_ok(dg_cross_check_begin());
        dg_tensors results = sample_apply(&call, leaves);
        assert_ok(dg_mode_end());
        for (int j = 0; j < results.count; j++) {
            assert_non_null(wanted);
            assert_spelled_alike(spell_tensor(results.items[j]), strsep(&wanted, " "), label);
        }
        assert_null(wanted);
        assert_ok(dg_scope_end());
    }
}

TEST(each_op_is_found_by_its_name)
{
    sample_vec samples = all_samples();
    for (int i = 0; i < samples.count; i++)
        assert_ptr_equal(op_find(samples.items[i].op->name), samples.items[i].op);
    assert_null(op_find("aten::add"));
}

/* The forms that write are their functional ops and then a copy. Random ops are tested by
 * their statistics. */
TEST(each_op_that_does_not_write_has_samples)
{
    for (int family = 0; op_families[family]; family++) {
        for (const op_def *const *op = op_families[family]; *op; op++) {
            if (!(*op)->samples && !(*op)->writes && op_families[family] != distribution_ops)
                fail_msg("%s has no samples", (*op)->name);
        }
    }
}

static int print_samples(void)
{
    CATCH(frame)
        return 1;
    sample_vec samples = all_samples();
    for (int i = 0; i < samples.count; i++) {
        const sample *one = &samples.items[i];
        printf("%s\t%s\t%s\n", sample_label(one), one->op->signature,
               sample_parse(one, NULL).spelled);
    }
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--print") == 0)
        return print_samples();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_give_the_recorded_results),
        cmocka_unit_test(each_op_is_found_by_its_name),
        cmocka_unit_test(each_op_that_does_not_write_has_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
