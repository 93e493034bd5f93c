/* Ten times the dims, sizes or variants take about ten times the work. The linker lets this test
 * count it: the conjuncts that questions hold, the atoms that searches evaluate, and what traces
 * are told. */
#include "base/text.h"
#include "ir/internal.h"
#include "symbolic/groups.h"
#include "symbolic/internal.h"
#include "symbolic/solve.h"
#include "tests/jit/harness.h"

static int64_t work;
/* The same, with the atoms that are built or evaluated in place of what traces are told. */
static int64_t steps;

WRAPPED(sym_groups, sym_groups_of, const sym *expressions, int count)
{
    work += count;
    steps += count;
    return real_sym_groups_of(expressions, count);
}

WRAPPED(void, box_propagate, sym_range *box, const atom_vec *atoms)
{
    work += atoms->count;
    steps += atoms->count;
    real_box_propagate(box, atoms);
}

WRAPPED(void, sym_assume, sym condition)
{
    work += sym_weight(condition);
    real_sym_assume(condition);
}

WRAPPED(sym, make_atom, sym_kind kind, sym a, sym b)
{
    steps++;
    return real_make_atom(kind, a, b);
}

WRAPPED(bool, sym_evaluate, sym a, const int64_t *values, int64_t *out)
{
    steps += collect_outer_atoms(scratch(), &a, 1).count;
    return real_sym_evaluate(a, values, out);
}

WRAPPED(bool, evaluate_from_memos, const sym_atom *atom, const int64_t *values)
{
    steps++;
    return real_evaluate_from_memos(atom, values);
}

/* Counted apart, since at small counts each dim's own queries would hide it. */
static int64_t dims_searched;

WRAPPED(sym_answer, sym_solve_first, sym condition, const sym_symbol_vec *order, int64_t *point)
{
    dims_searched += order->count;
    return real_sym_solve_first(condition, order, point);
}

/* A walk over a graph asks this of each node. */
static int64_t nodes_walked;

WRAPPED(sym_vec, node_attributes, const ir_node *node)
{
    nodes_walked++;
    return real_node_attributes(node);
}

typedef dg_tensor *(*combiner)(dg_tensor *const *inputs, int index);

/* Output `index` is made of the inputs from that one on. */
typedef struct row_model {
    combiner combine;
    int inputs;
    int outputs;
} row_model;

static void make_outputs(dg_tensor *const *inputs, dg_tensor **outputs, void *user)
{
    const row_model *row = user;
    for (int i = 0; i < row->outputs; i++)
        outputs[i] = row->combine(inputs, i);
}

/* Input K has the dim xK[0], declared as `sizes` unless that is NULL. Counts the work from 0. */
static dg_status prove(row_model row, const char *sizes, dg_options *options,
                       const dg_proof **proof)
{
    dg_tensor **inputs = ARENA_ARRAY(scratch(), dg_tensor *, row.inputs);
    const char **dims = ARENA_ARRAY(scratch(), const char *, row.inputs);
    for (int i = 0; i < row.inputs; i++) {
        inputs[i] = sample(4);
        dims[i] = arena_format(scratch(), "x%d[0]=%s", i, sizes ? sizes : "");
    }
    options->dims = dims;
    options->dim_count = sizes ? row.inputs : 0;
    options->policy = DG_POLICY_DYNAMIC;
    dg_model *model = NULL;
    dg_function *function = NULL;
    assert_ok(dg_model_new(make_outputs, row.inputs, row.outputs, &row, &model));
    assert_ok(dg_compile(model, options, &function));
    work = steps = 0;
    dg_status status = dg_prove(function, inputs, proof);
    dg_function_free(function);
    dg_model_free(model);
    return status;
}

static void assert_linear(int64_t (*work_at)(int count), int few)
{
    int64_t small = work_at(few);
    assert_in_range(work_at(10 * few), small + 1, 15 * small);
}

static dg_tensor *add_next(dg_tensor *const *inputs, int index)
{
    return dg_add(inputs[index], inputs[index + 1]);
}

/* The first sizes that cannot be broadcast are 1, 1, ..., 2, 3. */
static void refute_broadcasts(row_model row, const char *sizes)
{
    const dg_proof *proof = NULL;
    assert_status(prove(row, sizes, OPTIONS(), &proof), DG_ERROR_CONSTRAINT_VIOLATION);
    const dg_error *error = dg_last_error();
    assert_int_equal(error->counterexample_count, row.inputs);
    for (int i = 0; i < row.inputs; i++)
        assert_int_equal(error->counterexample_sizes[i], int_max(1, i - row.inputs + 4));
}

static int64_t refute_a_chain(int count)
{
    refute_broadcasts((row_model){add_next, count, count - 1}, "1:64");
    return work;
}

TEST(a_violation_over_linked_dims_is_found_in_linear_work)
{
    assert_linear(refute_a_chain, 70);
}

static dg_tensor *third(dg_tensor *const *inputs, int index)
{
    return dg_select(inputs[index], 0, 2);
}

static int64_t suggest_for_each(int count)
{
    const dg_proof *proof = NULL;
    assert_ok(prove((row_model){third, count, count}, NULL, OPTIONS(), &proof));
    assert_int_equal(proof->suggestion_count, 2 * count);
    assert_string_equal(proof->suggestion[2 * count - 1],
                        arena_format(scratch(), "x%d[0]=3:", count - 1));
    return work;
}

TEST(sizes_for_independent_dims_are_suggested_in_linear_work)
{
    assert_linear(suggest_for_each, 20);
}

static int64_t refute_each(int count)
{
    const dg_proof *proof = NULL;
    assert_status(prove((row_model){third, count, count}, "1:64", OPTIONS(), &proof),
                  DG_ERROR_CONSTRAINT_VIOLATION);
    const dg_error *error = dg_last_error();
    assert_int_equal(error->counterexample_count, count);
    for (int i = 0; i < count; i++)
        assert_int_equal(error->counterexample_sizes[i], 1);
    return work;
}

TEST(a_violation_by_each_of_many_dims_is_found_in_linear_work)
{
    assert_linear(refute_each, 15);
}

static dg_tensor *look_up_counts(dg_tensor *const *inputs, int index)
{
    dg_tensor *counts = dg_cumsum(dg_to(dg_gt(inputs[index], dg_float(0)), DG_INT64), 0);
    return dg_index_select(dg_arange(0, 16, 1), 0, counts);
}

static int64_t limit_each(int count)
{
    const dg_proof *proof = NULL;
    dims_searched = 0;
    assert_ok(prove((row_model){look_up_counts, count, count}, NULL, OPTIONS(), &proof));
    assert_string_equal(proof->suggestion[2 * count - 1],
                        arena_format(scratch(), "x%d[0]=0:15", count - 1));
    assert_status(prove((row_model){look_up_counts, count, count}, "1:64", OPTIONS(), &proof),
                  DG_ERROR_CONSTRAINT_VIOLATION);
    assert_int_equal(dg_last_error()->counterexample_sizes[count - 1], 16);
    return dims_searched;
}

TEST(dims_that_each_limit_a_check_on_data_are_judged_in_linear_work)
{
    assert_linear(limit_each, 6);
}

static dg_tensor *follow_link(dg_tensor *const *inputs, int index)
{
    static dg_tensor *links;
    static dg_tensor *at;
    if (index == 0)
        at = links = dg_to(inputs[0], DG_INT64);
    return at = dg_index_select(links, 0, at);
}

static int64_t check_a_chain(int count)
{
    const dg_proof *proof = NULL;
    nodes_walked = 0;
    assert_ok(prove((row_model){follow_link, 1, count}, "1:64", OPTIONS(), &proof));
    return nodes_walked;
}

TEST(a_chain_of_checks_on_data_is_walked_once)
{
    assert_linear(check_a_chain, 20);
}

static dg_tensor *look_up_maximum(dg_tensor *const *inputs, int index)
{
    static dg_tensor *mask;
    static dg_tensor *counts;
    if (index == 0) {
        mask = dg_to(dg_gt(inputs[0], dg_float(0)), DG_INT64);
        counts = dg_cumsum(mask, 0);
    }
    counts = dg_maximum(counts, mask);
    return dg_index_select(dg_arange(0, 16, 1), 0, counts);
}

TEST(bounds_pass_through_a_chain_that_is_too_deep_for_recursion)
{
    const dg_proof *proof = NULL;
    assert_ok(prove((row_model){look_up_maximum, 1, 450}, NULL, OPTIONS(), &proof));
    assert_int_equal(proof->suggestion_count, 2);
    assert_string_equal(proof->suggestion[1], "x0[0]=0:15");
}

static dg_tensor *sum_so_far(dg_tensor *const *inputs, int index)
{
    static dg_tensor *sum;
    return sum = index ? dg_add(sum, inputs[index]) : dg_neg(inputs[0]);
}

TEST(a_chain_of_broadcasts_between_1_and_one_size_needs_no_search)
{
    const dg_proof *proof = NULL;
    assert_ok(prove((row_model){sum_so_far, 30, 30}, "1,4", OPTIONS(), &proof));
    assert_in_range(work, 1, 100000);
}

static int64_t suggest_for_a_chain(int count)
{
    const dg_proof *proof = NULL;
    assert_ok(prove((row_model){sum_so_far, count, count}, NULL, OPTIONS(), &proof));
    assert_string_equal(proof->suggestion[2 * count - 1],
                        arena_format(scratch(), "x%d[0]=`x0[0]`", count - 1));
    return steps;
}

TEST(a_chain_of_broadcasts_between_undeclared_dims_takes_linear_work)
{
    assert_linear(suggest_for_a_chain, 20);
}

static int64_t refute_a_chain_of_broadcasts(int count)
{
    refute_broadcasts((row_model){sum_so_far, count, count}, "1:9");
    assert_true(dg_last_error()->fix_leaves_out);
    return steps;
}

TEST(a_chain_of_broadcasts_between_declared_dims_is_refuted_in_linear_work)
{
    assert_linear(refute_a_chain_of_broadcasts, 20);
}

static int filter_count;

static dg_tensor *filter_repeatedly(dg_tensor *const *inputs, int index)
{
    dg_tensor *kept = inputs[index];
    for (int i = 0; i < filter_count; i++)
        kept = dg_sin(dg_masked_select(kept, dg_gt(kept, dg_float(0))));
    return kept;
}

static int64_t bound_a_chain_of_counts(int count)
{
    const dg_proof *proof = NULL;
    filter_count = count;
    assert_ok(prove((row_model){filter_repeatedly, 1, 1}, "1:64", OPTIONS(), &proof));
    assert_int_equal(proof->variants[0]->output_bytes, 64 * 4);
    assert_in_range(proof->variants[0]->workspace_bytes, 64 * 4, count * 64 * 64);
    return steps;
}

TEST(a_chain_of_sizes_from_data_takes_linear_work)
{
    assert_linear(bound_a_chain_of_counts, 70);
}

static dg_tensor *branch_on_residue(dg_tensor *const *inputs, int index)
{
    int residue = 0;
    while (residue < 7 && !dg_int_eq(dg_int_mod(dg_size(inputs[index], 0), 7), residue))
        residue++;
    return dg_add(inputs[index], dg_integer(residue));
}

static int64_t cover_residues(int count)
{
    text sizes = {.owner = scratch()};
    for (int i = 2; i < count + 2; i++) {
        text_separate(&sizes, ",");
        text_format(&sizes, "%d", i * i);
    }
    const dg_proof *proof = NULL;
    assert_ok(prove((row_model){branch_on_residue, 1, 1}, text_string(&sizes),
                    OPTIONS(.cover = true), &proof));
    assert_int_equal(proof->variant_count, 4); /* A square leaves 0, 1, 2 or 4. */
    return steps;
}

TEST(a_list_that_branches_on_a_remainder_is_covered_in_linear_work)
{
    assert_linear(cover_residues, 400);
}

static dg_tensor *scale_by_size(dg_tensor *const *inputs, int index)
{
    return dg_add(inputs[index], dg_integer(dg_int_value(dg_size(inputs[index], 0))));
}

static int64_t cover_a_list(int count)
{
    text sizes = {.owner = scratch()};
    for (int i = 0; i < count; i++) {
        text_separate(&sizes, ",");
        text_format(&sizes, "%d", 4 + 2 * i + i / 3);
    }
    const dg_proof *proof = NULL;
    assert_ok(prove((row_model){scale_by_size, 1, 1}, text_string(&sizes),
                    OPTIONS(.cover = true, .max_variants = count), &proof));
    assert_int_equal(proof->variant_count, count);
    for (int i = 0; i < count; i++)
        assert_string_equal(expressions(&proof->variants[i]->guards),
                            arena_format(scratch(), "`x0[0]` == %d", 4 + 2 * i + i / 3));
    return work;
}

TEST(a_list_with_a_variant_for_each_size_is_covered_in_linear_work)
{
    assert_linear(cover_a_list, 30);
}

static dg_tensor *itself(dg_tensor *const *inputs, int index)
{
    return dg_neg(inputs[index]);
}

TEST(outputs_of_more_dims_than_a_sum_has_terms_are_bounded)
{
    const dg_proof *proof = NULL;
    assert_ok(prove((row_model){itself, 1300, 1300}, "1:64", OPTIONS(), &proof));
    assert_int_equal(proof->variants[0]->output_bytes, 1300 * 64 * 4);
    assert_ok(prove((row_model){itself, 3, 3}, "1:64", OPTIONS(ASSUME("`x0[0]` + `x2[0]` <= 10")),
                    &proof));
    assert_int_equal(proof->variants[0]->output_bytes, (64 + 10) * 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_violation_over_linked_dims_is_found_in_linear_work),
        cmocka_unit_test(sizes_for_independent_dims_are_suggested_in_linear_work),
        cmocka_unit_test(a_violation_by_each_of_many_dims_is_found_in_linear_work),
        cmocka_unit_test(dims_that_each_limit_a_check_on_data_are_judged_in_linear_work),
        cmocka_unit_test(a_chain_of_checks_on_data_is_walked_once),
        cmocka_unit_test(bounds_pass_through_a_chain_that_is_too_deep_for_recursion),
        cmocka_unit_test(a_chain_of_broadcasts_between_1_and_one_size_needs_no_search),
        cmocka_unit_test(a_chain_of_broadcasts_between_undeclared_dims_takes_linear_work),
        cmocka_unit_test(a_chain_of_broadcasts_between_declared_dims_is_refuted_in_linear_work),
        cmocka_unit_test(a_chain_of_sizes_from_data_takes_linear_work),
        cmocka_unit_test(a_list_that_branches_on_a_remainder_is_covered_in_linear_work),
        cmocka_unit_test(a_list_with_a_variant_for_each_size_is_covered_in_linear_work),
        cmocka_unit_test(outputs_of_more_dims_than_a_sum_has_terms_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
