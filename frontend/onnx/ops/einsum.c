/* Einsum, as a chain of pairwise matmuls. */
#include "frontend/onnx/translate.h"

#include <ctype.h>

#include "base/text.h"

/* A tensor with a label on each axis: a letter, or a small number for an axis under the "...". */
typedef struct term {
    dg_tensor *tensor;
    char labels[DG_MAX_RANK + 1];
} term;

static int axis_of(const term *operand, char label)
{
    const char *match = strchr(operand->labels, label);
    return match ? (int)(match - operand->labels) : -1;
}

static void add_label(char *labels, char label)
{
    size_t count = strlen(labels);
    if (count == DG_MAX_RANK)
        raise_error(DG_ERROR_LIMIT, "a rank is above the limit of %d", DG_MAX_RANK);
    labels[count] = label;
    labels[count + 1] = '\0';
}

static void drop_label(term *from, int axis)
{
    memmove(from->labels + axis, from->labels + axis + 1, strlen(from->labels + axis));
}

/* The axes of the ellipsis are numbered down to 1, so that they align from the end. */
static void parse_labels(const onnx_call *call, const char *word, int ellipsis_rank, char *labels)
{
    for (bool had_dots = false; *word; word++) {
        if (strncmp(word, "...", 3) == 0 && !had_dots) {
            for (int index = ellipsis_rank; index > 0; index--)
                add_label(labels, (char)index);
            had_dots = true;
            word += 2;
        } else if (*word > 0 && isalpha((unsigned char)*word)) {
            add_label(labels, *word);
        } else {
            malformed(call, "has an equation that cannot be read");
        }
    }
}

/* Where a label is on two axes, keeps their diagonal. */
static void take_diagonals(term *operand)
{
    for (int axis = rank_of(operand->tensor) - 1; axis > 0; axis--) {
        dg_tensor *x = operand->tensor;
        int first = axis_of(operand, operand->labels[axis]);
        if (first == axis)
            continue;
        SYM_REQUIRE(sym_eq(size_of(x, first), size_of(x, axis)),
                    "axes %d and %d of %s have one label and must be equal", first, axis,
                    shape_text(&x->shape));
        dg_shape sizes = sizes_of(x);
        sizes.sizes[axis] = sym_const(1);
        dg_tensor *positions = dg_expand(iota_along(size_of(x, first), first, rank_of(x)), sizes);
        operand->tensor = dg_select(dg_gather(x, axis, positions), axis, 0);
        drop_label(operand, axis);
    }
}

/* Sums over the axes whose labels are in neither `needed` nor `also_needed`. */
static void sum_unneeded(term *operand, const char *needed, const char *also_needed)
{
    for (int axis = rank_of(operand->tensor) - 1; axis >= 0; axis--) {
        if (strchr(needed, operand->labels[axis]) || strchr(also_needed, operand->labels[axis]))
            continue;
        operand->tensor =
            converted(dg_sum(operand->tensor, DG_AXES(axis), false), operand->tensor->dtype);
        drop_label(operand, axis);
    }
}

static dg_tensor *permuted_to(const term *operand, const char *labels)
{
    dg_shape order = {0};
    for (; *labels; labels++)
        shape_append(&order, sym_const(axis_of(operand, *labels)));
    return dg_permute(operand->tensor, order);
}

static dg_shape sizes_labelled(const term *operand, const char *labels)
{
    dg_shape sizes = {0};
    for (; *labels; labels++)
        shape_append(&sizes, size_of(operand->tensor, axis_of(operand, *labels)));
    return sizes;
}

static dg_tensor *as_matrices(const term *operand, const char *batch, const char *rows,
                              const char *columns)
{
    dg_shape row_sizes = sizes_labelled(operand, rows);
    dg_shape column_sizes = sizes_labelled(operand, columns);
    dg_shape matrix = DG_SHAPE(shape_numel(&row_sizes), shape_numel(&column_sizes));
    dg_tensor *x = permuted_to(operand, arena_format(scratch(), "%s%s%s", batch, rows, columns));
    return dg_reshape(x, shape_join(sizes_labelled(operand, batch), matrix));
}

/* Broadcasts the two terms along the label's axis. A contracted axis may broadcast too. */
static void broadcast_label(term *a, term *b, char label)
{
    dg_shape sizes_a = sizes_of(a->tensor);
    dg_shape sizes_b = sizes_of(b->tensor);
    sym *size_a = &sizes_a.sizes[axis_of(a, label)];
    sym *size_b = &sizes_b.sizes[axis_of(b, label)];
    if (sym_same(*size_a, *size_b))
        return;
    require_broadcast(&(dg_shape){1, {*size_a}}, &(dg_shape){1, {*size_b}});
    *size_a = *size_b =
        broadcast_shape(&(dg_shape){1, {*size_a}}, &(dg_shape){1, {*size_b}}).sizes[0];
    a->tensor = dg_expand(a->tensor, sizes_a);
    b->tensor = dg_expand(b->tensor, sizes_b);
}

/* One matrix product that keeps the needed labels and sums over the others. */
static term contract(term a, term b, const char *needed)
{
    sum_unneeded(&a, needed, b.labels);
    sum_unneeded(&b, needed, a.labels);
    term result = {0};
    char batch[DG_MAX_RANK + 1] = "";
    char inner[DG_MAX_RANK + 1] = "";
    char rows[DG_MAX_RANK + 1] = "";
    char columns[DG_MAX_RANK + 1] = "";
    for (const char *label = a.labels; *label; label++) {
        if (axis_of(&b, *label) < 0) {
            add_label(rows, *label);
            continue;
        }
        add_label(strchr(needed, *label) ? batch : inner, *label);
        broadcast_label(&a, &b, *label);
    }
    for (const char *label = b.labels; *label; label++) {
        if (axis_of(&a, *label) < 0)
            add_label(columns, *label);
    }
    for (const char *label = arena_format(scratch(), "%s%s%s", batch, rows, columns); *label;)
        add_label(result.labels, *label++);
    dg_tensor *left = as_matrices(&a, batch, rows, inner);
    dg_tensor *product = dg_matmul(left, as_matrices(&b, batch, inner, columns));
    dg_shape sizes = shape_join(sizes_labelled(&a, batch), sizes_labelled(&a, rows));
    result.tensor = dg_reshape(product, shape_join(sizes, sizes_labelled(&b, columns)));
    return result;
}

typedef struct equation {
    term *terms;
    char result[DG_MAX_RANK + 1];
    int uses[CHAR_MAX + 1]; /* How many axes of the terms have each label. */
} equation;

/* Returns the number of axes that the ellipsis stands for. */
static int parse_term(const onnx_call *call, const char *word, int index, equation *eq)
{
    term *parsed = &eq->terms[index];
    parsed->tensor = input(call, index);
    int ellipsis_rank = rank_of(parsed->tensor) - ((int)strlen(word) - 3);
    parse_labels(call, word, ellipsis_rank, parsed->labels);
    if ((int)strlen(parsed->labels) != rank_of(parsed->tensor))
        raise_error(DG_ERROR_SHAPE, "the labels '%s' must match the axes of %s", word,
                    shape_text(&parsed->tensor->shape));
    for (const char *label = parsed->labels; *label; label++)
        eq->uses[(int)*label]++;
    return strchr(word, '.') ? ellipsis_rank : 0;
}

static equation parse_equation(const onnx_call *call)
{
    char *rest = arena_strdup(scratch(), string_attribute(call, "equation", ""));
    for (char *space = NULL; (space = strchr(rest, ' '));)
        memmove(space, space + 1, strlen(space));
    char *arrow = strstr(rest, "->");
    if (arrow)
        *arrow = '\0';
    equation eq = {.terms = ARENA_ARRAY(scratch(), term, call->input_count)};
    int max_ellipsis_rank = 0;
    int count = 0;
    for (; rest && count < call->input_count; count++) {
        int ellipsis_rank = parse_term(call, strsep(&rest, ","), count, &eq);
        max_ellipsis_rank = ellipsis_rank > max_ellipsis_rank ? ellipsis_rank : max_ellipsis_rank;
    }
    if (rest || count != call->input_count)
        malformed(call, "needs a term in its equation for each input");
    parse_labels(call, arrow ? arrow + 2 : "...", max_ellipsis_rank, eq.result);
    for (int label = 'A'; label <= 'z' && !arrow; label++) {
        if (eq.uses[label] == 1)
            add_label(eq.result, (char)label);
    }
    for (const char *label = eq.result; *label; label++) {
        if (eq.uses[(int)*label] == 0 || strchr(label + 1, *label))
            malformed(call, "has a result whose labels are unknown or repeated");
    }
    return eq;
}

/* The labels that appear in the result or in a term after `index`. */
static const char *needed_after(const equation *eq, int index, int count)
{
    text labels = {.owner = scratch()};
    text_add(&labels, eq->result);
    for (int i = index + 1; i < count; i++)
        text_add(&labels, eq->terms[i].labels);
    return text_string(&labels);
}

static void einsum(onnx_call *call)
{
    expect_one_dtype(call, 0);
    equation eq = parse_equation(call);
    for (int i = 0; i < call->input_count; i++)
        take_diagonals(&eq.terms[i]);
    term total = eq.terms[0];
    for (int i = 1; i < call->input_count; i++)
        total = contract(total, eq.terms[i], needed_after(&eq, i, call->input_count));
    sum_unneeded(&total, eq.result, "");
    call->outputs[0] = permuted_to(&total, eq.result);
}

const onnx_op onnx_einsum[] = {
    {"Einsum", einsum, ANY_NUMBER, "equation", .widens = true},
    {0},
};
