/* Built-in ops through their handles. */
#include "runtime/custom/registry.h"
#include "tests/frontend/ops/sample.h"
#include "tests/support/testing.h"

#include <dimguard/registry.h>

#define TRIALS 100

TEST(an_op_reports_its_names_and_schema)
{
    const dg_op_info *info = dg_op_get_info(dg_op_find("aten::arange.start_step"));
    assert_string_equal(info->qualified_name, "aten::arange.start_step");
    assert_string_equal(info->name_space, "aten");
    assert_string_equal(info->name, "arange");
    assert_string_equal(info->overload, "start_step");
    assert_string_equal(
        info->schema, "aten::arange.start_step(SymInt start, SymInt end, SymInt step=1) -> Tensor");
    assert_false(info->is_custom);
    assert_ptr_equal(dg_op_find("aten::sin.default"), dg_op_find("aten::sin"));
    assert_null(dg_op_find("sin"));
    assert_status(dg_last_error()->kind, DG_ERROR_UNKNOWN_OP);
}

TEST(the_list_holds_every_op_once)
{
    int count = 0;
    for (int family = 0; op_families[family]; family++) {
        for (const op_def *const *def = op_families[family]; *def; def++) {
            assert_non_null(dg_op_by_index(count));
            assert_ptr_equal(dg_op_by_index(count++), dg_op_find((*def)->name));
        }
    }
    assert_null(dg_op_by_index(count));
    assert_null(dg_op_by_index(-1));
}

static dg_value boxed_integer(schema_base base, sym value)
{
    if (base == SCHEMA_STRING)
        return dg_box_string(ir_op_name((ir_op)value.value));
    return base == SCHEMA_BOOL ? dg_box_bool(value.value) : dg_box_size(value);
}

static dg_value boxed(schema_base base, const op_arg *arg)
{
    if (arg->kind <= ARG_OPTIONAL)
        return dg_box_tensor(arg->tensor);
    if (arg->kind == ARG_INT)
        return boxed_integer(base, arg->integer);
    if (arg->kind == ARG_REAL)
        return dg_box_float(arg->real);
    int count = arg->kind == ARG_INTS ? arg->list.rank : arg->tensors.count;
    dg_value *items = ARENA_ARRAY(scratch(), dg_value, count);
    for (int i = 0; i < count; i++)
        items[i] = arg->kind == ARG_INTS ? boxed_integer(base, arg->list.sizes[i])
                                         : dg_box_tensor(arg->tensors.items[i]);
    return dg_box_list(items, count);
}

static void check_sample(const sample *given)
{
    sample_call direct = sample_parse(given, NULL);
    sample_call by_name = sample_parse(given, NULL);
    const dg_op *op = dg_op_find(given->op->name);
    assert_int_equal(by_name.args.count, op->schema.arguments.count);
    dg_value *args = ARENA_ARRAY(scratch(), dg_value, by_name.args.count);
    for (int i = 0; i < by_name.args.count; i++) {
        const schema_field *field = &op->schema.arguments.items[i];
        args[by_name.args.count - 1 - i] =
            dg_keyword(field->name, boxed(field->type.base, &by_name.args.items[i]));
    }
    dg_tensors got = dg_op_call_at(DG_HERE, op, args, by_name.args.count);
    dg_tensors wanted = sample_apply(&direct, direct.tensors.items);
    assert_int_equal(got.count, wanted.count);
    for (int i = 0; i < got.count; i++) {
        assert_ok(dg_tensor_status(got.items[i]));
        assert_spelled_alike(spell_tensor(got.items[i]), spell_tensor(wanted.items[i]),
                             given->op->name);
    }
}

TEST(every_sample_gives_the_same_through_a_handle_with_keywords)
{
    sample_vec samples = all_samples();
    for (int i = 0; i < samples.count; i++) {
        assert_ok(dg_scope_begin());
        check_sample(&samples.items[i]);
        assert_ok(dg_scope_end());
    }
}

TEST(defaults_are_filled_in_and_numbers_pass_for_tensors)
{
    dg_tensor *range =
        dg_op_call(dg_op_find("aten::arange.start_step"), dg_box_int(2), dg_box_int(5)).items[0];
    dg_tensors sum =
        dg_op_call(dg_op_find("aten::mul.Tensor"), dg_box_tensor(range), dg_box_float(0.5));
    assert_string_equal(spell_tensor(sum.items[0]), "float32[3]=1,1.5,2");
}

static void assert_refused(dg_tensors results, const char *reason)
{
    assert_int_equal(results.count, 1);
    assert_status(dg_tensor_status(results.items[0]), DG_ERROR_OP_ARGUMENTS);
    assert_contains(dg_last_error()->message, reason);
    assert_contains(dg_last_error()->message, "call it as aten::");
    assert_contains(dg_last_error()->where, "test_by_name.c");
}

TEST(arguments_that_do_not_match_the_schema_are_refused)
{
    const dg_op *arange = dg_op_find("aten::arange.start_step");
    dg_value one = dg_box_int(1);
    assert_refused(dg_op_call(arange, one), "`end` is missing");
    assert_refused(dg_op_call(arange, one, one, one, one), "at most 3 arguments");
    assert_refused(dg_op_call(arange, one, dg_box_float(2)), "`end` is a SymInt, and a float");
    assert_refused(dg_op_call(arange, one, dg_box_none()), "None does not fit");
    assert_refused(dg_op_call(arange, one, dg_keyword("start", one)), "`start` is given twice");
    assert_refused(dg_op_call(arange, one, dg_keyword("stop", one)), "no argument `stop`");
    assert_refused(dg_op_call(arange, dg_keyword("start", one), one), "follows one with a keyword");
    assert_refused(dg_op_call(dg_op_find("aten::cat"), dg_box_list(&one, 1), dg_box_int(1LL << 32)),
                   "fits 32 bits");
    assert_status(dg_tensor_status(dg_op_call(dg_op_find("no::such"), one).items[0]),
                  DG_ERROR_UNKNOWN_OP);
    assert_contains(dg_last_error()->message, "no::such");
}

static dg_tensor *any_tensor(rng *random)
{
    static const dg_dtype dtypes[] = {DG_FLOAT32, DG_FLOAT32, DG_FLOAT32, DG_INT64,
                                      DG_INT64,   DG_FLOAT16, DG_BOOL};
    int64_t sizes[4];
    int rank = (int)rng_between(random, 0, COUNT_OF(sizes));
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] = rng_between(random, 0, 2) ? 2 : rng_between(random, 0, 3);
    return dg_tensor_new(dtypes[rng_between(random, 0, COUNT_OF(dtypes) - 1)], rank, sizes, NULL);
}

static dg_value any_value(rng *random, schema_type type)
{
    if (type.is_optional && rng_between(random, 0, 1))
        return dg_box_none();
    if (type.is_list) {
        int count = (int)rng_between(random, 0, 3);
        dg_value *items = ARENA_ARRAY(scratch(), dg_value, count);
        for (int i = 0; i < count; i++)
            items[i] =
                any_value(random, (schema_type){type.base, .is_optional = type.has_optional_items});
        return dg_box_list(items, count);
    }
    if (type.base == SCHEMA_TENSOR)
        return dg_box_tensor(any_tensor(random));
    int64_t number =
        rng_between(random, 0, 3) ? rng_between(random, 0, 2) : rng_between(random, -4, 9);
    return boxed_integer(type.base, sym_const(type.base == SCHEMA_STRING ? IR_MAX : number));
}

/* A call by name skips the C function of the op, so that must not be where its checks are. */
TEST(arbitrary_arguments_never_reach_an_internal_error)
{
    rng random = {1};
    for (int index = 0; dg_op_by_index(index); index++) {
        const dg_op *op = dg_op_by_index(index);
        const schema_fields *fields = &op->schema.arguments;
        dg_value *args = ARENA_ARRAY(scratch(), dg_value, fields->count);
        for (int trial = 0; trial < TRIALS; trial++) {
            assert_ok(dg_scope_begin());
            for (int i = 0; i < fields->count; i++)
                args[i] =
                    dg_keyword(fields->items[i].name, any_value(&random, fields->items[i].type));
            (void)dg_op_call_at(DG_HERE, op, args, fields->count);
            if (dg_scope_end() == DG_ERROR_INTERNAL)
                fail_msg("%s: %s", op->info.schema, dg_last_error()->message);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_op_reports_its_names_and_schema),
        cmocka_unit_test(the_list_holds_every_op_once),
        cmocka_unit_test(every_sample_gives_the_same_through_a_handle_with_keywords),
        cmocka_unit_test(defaults_are_filled_in_and_numbers_pass_for_tensors),
        cmocka_unit_test(arguments_that_do_not_match_the_schema_are_refused),
        cmocka_unit_test(arbitrary_arguments_never_reach_an_internal_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
