#include "tests/frontend/ops/sample.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include <dimguard/autograd.h>

#include "base/dtype.h"
#include "base/text.h"
#include "tests/support/files.h"
#include "tests/support/testing.h"

sample_vec all_samples(void)
{
    sample_vec samples = {0};
    for (int family = 0; op_families[family]; family++) {
        for (const op_def *const *op = op_families[family]; *op; op++) {
            for (char *rest = arena_strdup(scratch(), (*op)->samples); rest;) {
                const char *one = strsep(&rest, ";");
                VEC_PUSH(scratch(), &samples, {*op, one + strspn(one, " ")});
            }
        }
    }
    return samples;
}

dg_dtype dtype_named(const char *name)
{
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (strcmp(name, dg_dtype_name((dg_dtype)dtype)) == 0)
            return (dg_dtype)dtype;
    }
    raise_error(DG_ERROR_ARGUMENT, "no dtype is named '%s'", name);
}

dg_tensor *counting(dg_shape sizes)
{
    dg_int count = sym_product(sizes.sizes, sizes.rank);
    return dg_reshape(dg_to(dg_arange(0, count, 1), DG_FLOAT32), sizes);
}

/* Reads "[1,2]", and moves past it. */
static dg_shape parse_list(char **rest)
{
    dg_shape list = {0};
    while (**rest != ']' && (*rest)[1] != ']')
        list.sizes[list.rank++] = sym_const(strtoll(*rest + 1, rest, 10));
    *rest = strchr(*rest, ']') + 1;
    return list;
}

static double draw_element(rng *random, dg_dtype dtype, const char *flags, int64_t place)
{
    static const double special[] = {1, -INFINITY, 0, 1e-6, NAN, -1, INFINITY, 0.5, 80};
    int64_t limit = *flags ? strtoll(flags + 1, NULL, 10) : 0;
    if (*flags == '!')
        return special[place % COUNT_OF(special)];
    if (*flags == '%')
        return (double)rng_between(random, -1, 1);
    if (*flags == '^')
        return (double)((place + 1) % limit);
    if (*flags == '<' || *flags == '~')
        return (double)rng_between(random, *flags == '<' ? 0 : -limit, limit - 1);
    if (dtype == DG_BOOL)
        return (double)rng_between(random, 0, 1);
    if (!dtype_is_float(dtype))
        return (double)rng_between(random, *flags == '+' ? 1 : -5, 5);
    /* Odd multiples of 1/16: exact in a half, never 0, and seldom equal. */
    return (double)(2 * rng_between(random, *flags == '+' ? 0 : -24, 23) + 1) / 16;
}

typedef struct parser {
    sample_call call;
    int64_t (*resize)(int64_t size);
    rng random;
    text spelled;
} parser;

static dg_tensor *parse_array(parser *self, char **rest)
{
    size_t name_length = strcspn(*rest, "[");
    dg_dtype dtype = dtype_named(arena_strndup(scratch(), *rest, name_length));
    *rest += name_length;
    dg_shape sizes = parse_list(rest);
    const char *flags = *rest;
    *rest += strcspn(*rest, ",)");
    tensor_layout column_major = {0};
    for (int64_t axis = 0, stride = 1; axis < sizes.rank; axis++) {
        if (self->resize)
            sizes.sizes[axis].value = self->resize(sizes.sizes[axis].value);
        column_major.strides[axis] = sym_const(stride);
        stride *= sizes.sizes[axis].value + !sizes.sizes[axis].value;
    }
    dg_tensor *tensor = tensor_new_real(dtype, &sizes, *flags == 'T' ? &column_major : NULL);
    for (int64_t i = 0; i < rt_tensor_numel(&tensor->plain); i++)
        element_store_float(dtype, (char *)tensor->plain.data + i * (int64_t)dg_dtype_size(dtype),
                            draw_element(&self->random, dtype, flags, i));
    VEC_PUSH(scratch(), &self->call.tensors, tensor);
    char *elements = arena_strdup(scratch(), spell_tensor(tensor));
    const char *type = strsep(&elements, "=");
    text_format(&self->spelled, "'%s%s=%s',", type, *flags == 'T' ? "T" : "", elements);
    return tensor;
}

static op_arg parse_arrays(parser *self, char *word)
{
    sample_tensors parts = {0};
    text_add(&self->spelled, "[");
    while (*word++ != ')') {
        bool is_none = *word == 'N';
        VEC_PUSH(scratch(), &parts, is_none ? NULL : parse_array(self, &word));
        word += is_none ? strlen("None") : 0;
        text_add(&self->spelled, is_none ? "None," : "");
    }
    text_add(&self->spelled, "],");
    return arg_tensors((dg_tensors){parts.count, parts.items});
}

static bool starts_with(const char *whole, const char *start)
{
    return strncmp(whole, start, strlen(start)) == 0;
}

/* `parameter` is the rest of the signature, from this argument's type on. */
static op_arg parse_arg(parser *self, char *word, const char *parameter)
{
    bool is_tensor = starts_with(parameter, "Tensor");
    op_arg (*wrap)(dg_tensor *) = starts_with(parameter, "Tensor?") ? arg_optional : arg_tensor;
    if (*word == '(')
        return parse_arrays(self, word);
    if (is_tensor && islower((unsigned char)*word))
        return wrap(parse_array(self, &word));
    text_format(&self->spelled, islower((unsigned char)*word) ? "'%s'," : "%s,", word);
    if (strcmp(word, "None") == 0)
        return wrap(NULL);
    if (is_tensor)
        return wrap(strchr(word, '.') ? dg_float(strtod(word, NULL))
                                      : dg_integer(strtoll(word, NULL, 10)));
    if (*word == '[') {
        dg_shape list = parse_list(&word);
        return arg_ints(&list);
    }
    if (starts_with(parameter, "float"))
        return arg_real(strtod(word, NULL));
    if (starts_with(parameter, "ScalarType"))
        return arg_int(dtype_named(word));
    if (starts_with(parameter, "str"))
        return arg_int(strcmp(word, "max") == 0 ? IR_MAX : IR_MUL);
    return arg_int(starts_with(parameter, "bool") ? *word == 'T' : strtoll(word, NULL, 10));
}

sample_call sample_parse(const sample *given, int64_t (*resize)(int64_t size))
{
    parser self = {{.op = given->op}, resize, {1}, {.owner = scratch()}};
    const char *parameter = given->op->signature;
    for (char *rest = arena_strdup(scratch(), given->text); rest;) {
        assert_non_null(parameter);
        parameter += strspn(parameter, "(, *");
        VEC_PUSH(scratch(), &self.call.args, parse_arg(&self, strsep(&rest, " "), parameter));
        parameter = strchr(parameter, ',');
    }
    assert_true(!parameter || !strstr(parameter, ") -> "));
    self.call.spelled = text_string(&self.spelled);
    return self.call;
}

dg_tensors sample_apply(const sample_call *call, dg_tensor *const *tensors)
{
    op_arg *args = ARENA_COPY(scratch(), op_arg, call->args.items, call->args.count);
    for (op_arg *arg = args; arg < args + call->args.count; arg++) {
        if (arg->kind == ARG_TENSORS) {
            dg_tensor **items = ARENA_ARRAY(scratch(), dg_tensor *, arg->tensors.count);
            for (int i = 0; i < arg->tensors.count; i++)
                items[i] = arg->tensors.items[i] ? *tensors++ : NULL;
            arg->tensors.items = items;
        } else if (arg->kind <= ARG_OPTIONAL && arg->tensor && !arg->tensor->is_number) {
            arg->tensor = *tensors++;
        }
    }
    return op_apply_list(call->op->name, call->op, args, call->args.count);
}

const char *sample_label(const sample *given)
{
    return arena_format(scratch(), "%s %s", given->op->name, given->text);
}

map recorded_lines(const char *name)
{
    map recorded = {0};
    char *rest =
        (char *)file_contents(arena_format(scratch(), "%s/frontend/ops/%s", TESTS_FOLDER, name));
    while (rest && *rest) {
        char *line = strsep(&rest, "\n");
        const char *label = strsep(&line, "\t");
        *map_at_string(scratch(), &recorded, label) = line;
    }
    return recorded;
}

const char *why_no_gradient(const op_def *op)
{
    static const char *const reasons[][2] = {
        {"aten::detach", "it is there to stop gradients"},
        {"dimguard::unique", "a result stands for all equal elements and comes from none of them"},
    };
    for (int i = 0; i < COUNT_OF(reasons); i++) {
        if (strcmp(op->name, reasons[i][0]) == 0)
            return reasons[i][1];
    }
    return NULL;
}

dg_tensor **sample_leaves(const sample_call *call, dg_tensor *const *tensors)
{
    dg_tensor **leaves = ARENA_COPY(scratch(), dg_tensor *, tensors, call->tensors.count);
    for (int i = 0; i < call->tensors.count; i++) {
        if (dtype_is_float(leaves[i]->dtype))
            leaves[i] = dg_set_requires_grad(dg_detach(leaves[i]), true);
    }
    return leaves;
}

dg_tensor *weighted_sum(dg_tensors results)
{
    dg_tensor *total = NULL;
    for (int i = 0; i < results.count; i++) {
        dg_tensor *result = results.items[i];
        if (!dtype_is_float(result->dtype))
            continue;
        dg_tensor *places = dg_reshape(dg_arange(0, dg_numel(result), 1), sizes_of(result));
        dg_tensor *steps =
            dg_remainder(dg_add(dg_mul(places, dg_integer(7)), dg_integer(3 * i)), dg_integer(11));
        dg_tensor *weights = dg_div(dg_sub(dg_to(steps, DG_FLOAT64), dg_float(4.5)), dg_float(4));
        dg_tensor *sum = dg_sum(dg_mul(result, weights), DG_ALL_AXES, false);
        total = total ? dg_add(total, sum) : sum;
    }
    return total;
}

const char *spell_tensor(const dg_tensor *tensor)
{
    tensor_expect_on_cpu(tensor);
    const rt_tensor *plain = &tensor->plain;
    text out = {.owner = scratch()};
    text_format(&out, "%s[", dg_dtype_name(tensor->dtype));
    for (int axis = 0; axis < plain->rank; axis++)
        text_format(&out, "%s%" PRId64, axis ? "," : "", plain->sizes[axis]);
    text_add(&out, "]=");
    int64_t index[DG_MAX_RANK] = {0};
    for (int64_t i = 0; i < rt_tensor_numel(plain); i++) {
        double element = element_load_float(tensor->dtype, rt_tensor_element(plain, index));
        text_format(&out, "%s%.17g", i ? "," : "", element);
        rt_next_index(tensor->shape.rank, plain->sizes, index);
    }
    return text_string(&out);
}

static bool is_close(dg_dtype dtype, double got, double wanted, double scale)
{
    static const double relative[DTYPE_COUNT] = {
        [DG_FLOAT32] = 1e-5, [DG_FLOAT64] = 1e-13, [DG_FLOAT16] = 1e-3, [DG_BFLOAT16] = 8e-3};
    if (!isfinite(wanted))
        return isnan(wanted) ? isnan(got) : got == wanted;
    /* Sums cancel, and so get some absolute room. A result that is tiny by nature gets none. */
    double floor = fabs(wanted) < 1e-5 && wanted != 0 ? 0 : 0.2;
    return fabs(got - wanted) <= relative[dtype] * fmax(fabs(wanted), fmax(floor, scale));
}

static void compare_spelled(const char *got, const char *wanted, double scale, const char *context)
{
    size_t header = strcspn(wanted, "=") + 1;
    bool is_alike = strncmp(got, wanted, header) == 0;
    dg_dtype dtype = dtype_named(arena_strndup(scratch(), wanted, strcspn(wanted, "[")));
    char *got_rest = (char *)got + header - 1;
    char *wanted_rest = (char *)wanted + header - 1;
    while (is_alike && *wanted_rest && wanted_rest[1]) {
        double element = strtod(got_rest + 1, &got_rest);
        if (starts_with(wanted_rest + 1, "any"))
            wanted_rest += strlen(",any");
        else
            is_alike = is_close(dtype, element, strtod(wanted_rest + 1, &wanted_rest), scale);
    }
    if (!is_alike)
        fail_msg("%s gives\n%s\nand not\n%s", context, got, wanted);
}

void assert_spelled_alike(const char *got, const char *wanted, const char *context)
{
    compare_spelled(got, wanted, 0, context);
}

void assert_gradients_alike(const dg_tensor *got, const dg_tensor *wanted, const char *context)
{
    compare_spelled(spell_tensor(got), spell_tensor(wanted), 1, context);
}
