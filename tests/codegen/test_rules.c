/* A rule that would give wrong values is refused. */
#include "codegen/schedule/schedule.h"
#include "codegen/state.h"
#include "tests/codegen/layers.h"

static bool forget_rows(schedule *plan)
{
    schedule_begin_stage(plan, 0);
    ADD_STEP(plan, LOOP, ROLE_COLUMN);
    return true;
}

static bool vectorize_rows(schedule *plan)
{
    schedule_begin_stage(plan, 0);
    ADD_STEP(plan, VECTORIZE, ROLE_ROW, .lanes = 4);
    ADD_STEP(plan, LOOP, ROLE_COLUMN);
    return true;
}

TEST(a_schedule_must_cover_each_axis_and_store_neighbours)
{
    graph_test *test = graph_test_new(NULL);
    ir_node *x = input_of(test, SIZES(graph_test_dim(test, "m", 0, 99), sym_const(3)));
    ir_node *y = ir_binary(IR_ADD, x, input_of(test, SIZES(sym_const(1), sym_const(3))));
    ir_graph_finish(test->graph, &y, 1);
    const fused_graph *fused = fuse_graph(scratch(), test->graph, &test->context->target);
    kernel_ir *kernel = kernel_describe(scratch(), fused, fused->kernels.items[0]);
    assert_raises(DG_ERROR_INTERNAL,
                  schedule_choose(kernel, &(schedule_rule){"hasty", forget_rows}));
    assert_contains(dg_last_error()->message, "the schedule hasty has no loop over row");
    assert_raises(DG_ERROR_INTERNAL,
                  schedule_choose(kernel, &(schedule_rule){"sideways", vectorize_rows}));
    assert_contains(dg_last_error()->message, "cannot put row in lanes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_schedule_must_cover_each_axis_and_store_neighbours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
