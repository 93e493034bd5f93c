/* Every op's samples, run eagerly, against what PyTorch gives. record_samples.py records that. */
#include <stdio.h>

#include "base/map.h"
#include "tests/frontend/ops/sample.h"
#include "tests/support/files.h"
#include "tests/support/testing.h"

static const char *label_of(const sample *one)
{
    return arena_format(scratch(), "%s %s", one->op->name, one->text);
}

/* By label, the results with a space between them. */
static map recorded_results(void)
{
    map recorded = {0};
    char *rest = (char *)file_contents(TESTS_FOLDER "/frontend/ops/recorded.txt");
    while (rest && *rest) {
        char *line = strsep(&rest, "\n");
        const char *label = strsep(&line, "\t");
        *map_at_string(scratch(), &recorded, label) = line;
    }
    return recorded;
}

TEST(samples_give_the_recorded_results)
{
    map recorded = recorded_results();
    sample_vec samples = all_samples();
    assert_int_equal(recorded.count, samples.count);
    for (int i = 0; i < samples.count; i++) {
        const char *label = label_of(&samples.items[i]);
        char *wanted = map_get_string(&recorded, label);
        if (!wanted)
            fail_msg("%s is not recorded yet", label);
        assert_ok(dg_scope_begin());
        sample_call call = sample_parse(&samples.items[i], NULL);
        dg_tensors results = sample_apply(&call, call.tensors.items);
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

static int print_samples(void)
{
    CATCH(frame)
        return 1;
    sample_vec samples = all_samples();
    for (int i = 0; i < samples.count; i++) {
        const sample *one = &samples.items[i];
        printf("%s\t%s\t%s\n", label_of(one), one->op->signature, sample_parse(one, NULL).spelled);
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
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
