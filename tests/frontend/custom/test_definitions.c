/* Defining custom ops, and calling them eagerly. */
#include <pthread.h>

#include "base/text.h"
#include "tests/frontend/custom/kit.h"

TEST(a_definition_is_a_handle_that_the_registry_finds)
{
    dg_op *op = NULL;
    assert_ok(dg_op_define("mylib::scale.by_float",
                           OP(scale_kernel, .schema = " ( Tensor x,float by = 2 )->(Tensor)",
                              .tags = DG_TAG_POINTWISE),
                           &op));
    const dg_op_info *info = dg_op_get_info(op);
    assert_string_equal(info->qualified_name, "mylib::scale.by_float");
    assert_string_equal(info->name_space, "mylib");
    assert_string_equal(info->name, "scale");
    assert_string_equal(info->overload, "by_float");
    assert_string_equal(info->schema, "mylib::scale.by_float" SCALE_SCHEMA);
    assert_int_equal(info->tags, DG_TAG_POINTWISE);
    assert_true(info->is_custom);
    assert_ptr_equal(dg_op_find("mylib::scale.by_float"), op);
    int last = 0;
    while (dg_op_by_index(last + 1))
        last++;
    assert_ptr_equal(dg_op_by_index(last), op);
    assert_floats(apply(op, floats(1, -2)), 2, -4);
    assert_floats(dg_op_call(op, dg_box_tensor(floats(1)), dg_box_int(3)).items[0], 3);
}

TEST(names_need_a_namespace_of_their_own_and_are_defined_once)
{
    assert_fails(dg_op_define("scale", NULL, NULL), DG_ERROR_OP_NAME, "such as mylib::scale");
    assert_fails(dg_op_define("aten::mine", NULL, NULL), DG_ERROR_OP_NAME, "one of your own");
    const char *malformed[] = {"", "a::b::c", "a::", "a::b c", "a::b.default", "a::b(Tensor x"};
    for (int i = 0; i < COUNT_OF(malformed); i++)
        assert_fails(dg_op_define(malformed[i], NULL, NULL), DG_ERROR_OP_NAME, "namespace::name");
    assert_fails(dg_op_define("a::b", OP(.schema = "a::c() -> ()"), NULL), DG_ERROR_OP_NAME,
                 "make them the same");
    assert_null(dg_op_find("a::b"));

    assert_ok(dg_op_define("com.example-x::Once", OP(scale_kernel, .schema = SCALE_SCHEMA), NULL));
    assert_fails(dg_op_define("com.example-x::Once", OP(positive_kernel), NULL),
                 DG_ERROR_OP_DEFINED, "another name");
    assert_floats(apply(dg_op_find("com.example-x::Once"), floats(-1)), -2);
}

TEST(a_schema_must_parse_and_suit_a_custom_op)
{
    const char *cases[][2] = {
        {"(Tensor x -> Tensor", "expected `)` at column 15"},
        {"(int k=0.5) -> Tensor", "a default of type int"},
        {"(int k=99999999999999999999) -> Tensor", "fits 64 bits"},
        {"(Tensor x, Tensor x) -> Tensor", "rename one"},
        {"(Tensor(a) x) -> Tensor(a)", "take views with built-in ops"},
        {"(int[](a!) xs) -> ()", "only tensors"},
        {"(Tensor x) -> str", "tensors or numbers"},
        {"(Tensor x) -> (Tensor[], Tensor[])", "join the lists"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_fails(dg_op_define("a::b", OP(.schema = cases[i][0]), NULL), DG_ERROR_SCHEMA,
                     cases[i][1]);
}

TEST(mutates_args_must_agree_with_the_schema)
{
    assert_fails(dg_op_define("a::b", OP(.schema = ACCUMULATE_SCHEMA), NULL), DG_ERROR_MUTATES_ARGS,
                 "leaves out `total`");
    assert_fails(dg_op_define("a::b", OP(.schema = ACCUMULATE_SCHEMA, MUTATES("total", "x")), NULL),
                 DG_ERROR_MUTATES_ARGS, "lists `x`");
    assert_fails(dg_op_define("a::b", OP(.schema = SCALE_SCHEMA, MUTATES("y")), NULL),
                 DG_ERROR_MUTATES_ARGS, "use the schema's names");
    assert_fails(dg_op_define("a::b", OP(MUTATES("first")), NULL), DG_ERROR_MUTATES_ARGS,
                 "name them x0, x1");
}

TEST(kernels_belong_to_device_types)
{
    dg_op *op = op_with(like_first, OP(scale_kernel, DEVICES("cuda"), .schema = SCALE_SCHEMA));
    assert_poison(apply(op, floats(1)), DG_ERROR_NO_KERNEL, "no kernel for cpu");
    subject compiled = compile_applying(op, NULL);
    assert_fails(call(compiled, floats(1)), DG_ERROR_NO_KERNEL, "dg_op_register_kernel");
    assert_ok(dg_op_register_kernel(op, "cpu", scale_kernel, NULL));
    assert_ok(call(compiled, floats(1)));

    assert_fails(dg_op_register_kernel(op, "cpu", scale_kernel, NULL), DG_ERROR_REGISTERED, "cpu");
    assert_fails(dg_op_register_kernel(dg_op_find("aten::sin"), "cpu", scale_kernel, NULL),
                 DG_ERROR_REGISTERED, "built in");
    assert_fails(dg_op_define("a::b", OP(scale_kernel, DEVICES("cpu", "tpu")), NULL),
                 DG_ERROR_ARGUMENT, "tpu");
    assert_fails(dg_op_define("a::b", OP(.tags = 64), NULL), DG_ERROR_ARGUMENT, "dg_op_tag");
}

/* Negates the second tensor in place, and returns the others' doubles. */
static KERNEL(variadic_kernel)
{
    for (int i = 0; i < count; i++) {
        dg_tensor *x = dg_op_tensor(context, &args[i]);
        if (i == 1)
            dg_neg_(x);
        else
            dg_op_return(context, dg_add(x, x));
    }
    return DG_OK;
}

TEST(without_a_schema_it_takes_and_returns_tensors)
{
    dg_op *op = op_with(NULL, OP(variadic_kernel, MUTATES("x1")));
    assert_contains(dg_op_get_info(op)->schema, "(Tensor x0, Tensor! x1, ...) -> ...");
    dg_tensor *second = floats(5);
    dg_tensors results = dg_op_call(op, dg_box_tensor(floats(1, 2)), dg_box_tensor(second),
                                    dg_box_tensor(floats(3)));
    assert_int_equal(results.count, 2);
    assert_floats(results.items[0], 2, 4);
    assert_floats(results.items[1], 6);
    assert_floats(second, -5);
    assert_int_equal(dg_op_call_at(DG_HERE, op_with(NULL, OP(variadic_kernel)), NULL, 0).count, 0);
    assert_poison(dg_op_call(op, dg_box_string("a"), dg_box_tensor(second)).items[0],
                  DG_ERROR_OP_ARGUMENTS, "`x0` is a Tensor");
}

static void spell(text *out, const dg_kernel_arg *values, int64_t count)
{
    for (const dg_kernel_arg *value = values; value < values + count; value++) {
        if (value->kind == DG_VALUE_LIST) {
            text_add(out, "[ ");
            spell(out, value->items, value->count);
            text_add(out, "] ");
        } else if (value->kind == DG_VALUE_TENSOR) {
            text_format(out, "tensor:%g ", ((const float *)value->data)[value->count - 1]);
        } else if (value->kind == DG_VALUE_STRING || value->kind == DG_VALUE_NONE) {
            text_format(out, "%s ", value->string ? value->string : "None");
        } else {
            text_format(out, "%c:%g ", "ifb"[value->kind - DG_VALUE_INT], value->real);
        }
    }
}

static KERNEL(spelling_kernel)
{
    spell(user, args, count);
    return DG_OK;
}

static void pass_everything(dg_tensor *const *inputs, dg_tensor **outputs, void *op)
{
    dg_value tensors[] = {dg_box_none(), dg_box_tensor(dg_neg(inputs[0]))};
    dg_op_call(op, dg_box_list(tensors, 2), dg_box_int(dg_size(inputs[0], 0)), dg_box_int(7),
               dg_keyword("s", dg_box_bool(true)), dg_keyword("f", dg_box_int(3)));
    outputs[0] = inputs[0];
}

TEST(every_kind_of_argument_reaches_the_kernel_eagerly_and_compiled)
{
    text seen = {.owner = scratch()};
    dg_op *op = op_with(
        no_results, OP(spelling_kernel, &seen,
                       .schema = "(Tensor?[] xs, SymInt n, int[2] k, Tensor? t=None, *, Scalar s, "
                                 "float f, str mode='a\\'b', float[] w=[1, 0.5], "
                                 "ScalarType d=long) -> ()"));
    subject compiled =
        compile_model(model_of(pass_everything, 1, op), OPTIONS(.policy = DG_POLICY_DYNAMIC));
    assert_ok(call(compiled, floats(4)));
    seen = (text){.owner = scratch()};
    assert_ok(call(compiled, floats(1, 2, 3)));
#define SPELLED "[ None tensor:-3 ] i:3 [ i:7 i:7 ] None b:1 f:3 a'b [ f:1 f:0.5 ] i:8 "
    assert_string_equal(text_string(&seen), SPELLED SPELLED);
    assert_int_equal(compiles(compiled), 1);
}

TEST(mutation_goes_through_views_and_moves_the_version)
{
    dg_op *op = op_with(NULL, OP(accumulate_kernel, .schema = ACCUMULATE_SCHEMA, MUTATES("total")));
    dg_tensor *base = floats(1, 2, 3, 4);
    dg_tensor *odd = dg_slice(base, 0, 1, 4, 2);
    dg_tensors results =
        dg_op_call(op, dg_box_tensor(odd), dg_box_tensor(dg_slice(base, 0, 0, 2, 1)));
    assert_ptr_equal(results.items[0], odd);
    assert_floats(base, 1, 3, 3, 6);
    int64_t version = 0;
    assert_ok(dg_version_counter(base, &version));
    assert_int_equal(version, 1);

    dg_value leaf = dg_box_tensor(dg_set_requires_grad(floats(1), true));
    assert_status(dg_tensor_status(dg_op_call(op, leaf, leaf).items[0]), DG_ERROR_LEAF_UPDATE);
    assert_floats(leaf.tensor, 1);
    assert_poison(dg_op_call(op, dg_box_float(1), leaf).items[0], DG_ERROR_OP_ARGUMENTS, "a float");
}

static KERNEL(failing_kernel)
{
    *(float *)args[0].data = 99;
    return user ? dg_op_fail(context, DG_ERROR_INDEX, user) : DG_ERROR_LIMIT;
}

TEST(a_failed_kernel_says_why_and_changes_nothing)
{
    dg_op_options options = *OP(failing_kernel, .schema = "(Tensor! x) -> ()", MUTATES("x"));
    dg_tensor *x = floats(1);
    assert_poison(apply(op_with(NULL, &options), x), DG_ERROR_KERNEL, "dg_op_fail lets it say why");
    options.user = "100% wrong";
    assert_poison(apply(op_with(NULL, &options), x), DG_ERROR_INDEX, ": 100% wrong");
    assert_contains(dg_last_error()->where, "test_definitions.c");
    assert_floats(x, 1);
}

static KERNEL(careless_kernel)
{
    dg_add_(dg_op_tensor(context, &args[0]), floats(1, 2, 3));
    return DG_OK;
}

TEST(a_kernel_written_in_ops_fails_if_any_of_them_does)
{
    dg_op *op = op_with(NULL, OP(careless_kernel, MUTATES("x0")));
    assert_poison(apply(op, floats(1, 2)), DG_ERROR_SHAPE, "in the kernel of kit::");
}

static KERNEL(counting_kernel)
{
    *(int64_t *)dg_op_result(context, DG_INT64, 0, NULL) = args[0].count;
    return positive_kernel(context, args, count, user);
}

TEST(results_must_be_those_of_the_schema)
{
    dg_op *op = op_with(NULL, OP(counting_kernel, .schema = "(Tensor x) -> (SymInt, Tensor[])"));
    dg_tensors results = dg_op_call(op, dg_box_tensor(floats(1, -1)));
    assert_int_equal(dg_int_value(dg_item(results.items[0])), 2);
    assert_floats(results.items[1], 1);

    op = op_with(NULL, OP(counting_kernel, .schema = "(Tensor x) -> Tensor"));
    assert_poison(apply(op, floats(1)), DG_ERROR_KERNEL, "must give 1 new result, and gave 2");
    op = op_with(NULL, OP(counting_kernel, .schema = "(Tensor x) -> (Tensor, int[])"));
    assert_poison(apply(op, floats(1)), DG_ERROR_KERNEL, "gave float32[1] as result 1");
}

#define RACERS 4
#define RACED_NAMES 50

static void *define_all(void *wins)
{
    for (char name[] = "race::aa", i = 0; i < RACED_NAMES; i++) {
        name[6] = (char)('a' + i / 26);
        name[7] = (char)('a' + i % 26);
        *(int *)wins += dg_op_define(name, OP(scale_kernel), NULL) == DG_OK;
        *(int *)wins -= dg_op_find(name) == NULL;
    }
    return NULL;
}

TEST(of_threads_that_define_one_name_one_succeeds)
{
    pthread_t threads[RACERS];
    int wins[RACERS] = {0};
    for (int i = 0; i < RACERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, define_all, &wins[i]), 0);
    int total = 0;
    for (int i = 0; i < RACERS; i++) {
        assert_int_equal(pthread_join(threads[i], NULL), 0);
        total += wins[i];
    }
    assert_int_equal(total, RACED_NAMES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_definition_is_a_handle_that_the_registry_finds),
        cmocka_unit_test(names_need_a_namespace_of_their_own_and_are_defined_once),
        cmocka_unit_test(a_schema_must_parse_and_suit_a_custom_op),
        cmocka_unit_test(mutates_args_must_agree_with_the_schema),
        cmocka_unit_test(kernels_belong_to_device_types),
        cmocka_unit_test(without_a_schema_it_takes_and_returns_tensors),
        cmocka_unit_test(every_kind_of_argument_reaches_the_kernel_eagerly_and_compiled),
        cmocka_unit_test(mutation_goes_through_views_and_moves_the_version),
        cmocka_unit_test(a_failed_kernel_says_why_and_changes_nothing),
        cmocka_unit_test(a_kernel_written_in_ops_fails_if_any_of_them_does),
        cmocka_unit_test(results_must_be_those_of_the_schema),
        cmocka_unit_test(of_threads_that_define_one_name_one_succeeds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
