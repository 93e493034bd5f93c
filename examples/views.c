/* Views share their base's storage, on real tensors and on fake ones with symbolic sizes. */
#include <stdio.h>
#include <stdlib.h>

#include <dimguard/dimguard.h>

static void show(const char *label, dg_tensor *view, dg_tensor *base)
{
    printf("%s:", label);
    for (int axis = 0; axis < dg_rank(view); axis++)
        printf(" %s (stride %s)", dg_int_text(dg_size(view, axis)),
               dg_int_text(dg_stride(view, axis)));
    printf(", %s\n", dg_shares_storage(view, base) ? "a view" : "a copy");
}

/* x[::2, -1]. The result's size is an expression in the number of rows of x. */
static dg_tensor *last_of_even_rows(dg_tensor *x)
{
    return dg_getitem(x, DG_INDICES(DG_SLICE(0, DG_END, 2), DG_AT(-1)));
}

static void on_symbolic_rows(void *unused)
{
    (void)unused;
    dg_tensor *x = dg_zeros(DG_SHAPE(dg_fake_dim("n", 1, 100, 3), 4), DG_FLOAT32);
    show("x[::2, -1] of [n, 4]", last_of_even_rows(x), x);
}

int main(void)
{
    dg_scope_begin();
    dg_tensor *x = dg_view(dg_arange(0, 12, 1), DG_SHAPE(3, 4));
    dg_tensor *is_odd = dg_eq(dg_remainder(x, dg_integer(2)), dg_integer(1));
    show("x[::2, -1]", last_of_even_rows(x), x);
    show("x.diagonal()", dg_diagonal(x, 0, 0, 1), x);
    show("x.t().flatten()", dg_flatten(dg_t(x), 0, -1), x);
    show("x[is_odd]", dg_getitem(x, DG_INDICES(DG_BY(is_odd))), x);

    /* A write to a view changes its base, whereas dg_index_put returns a modified copy. */
    dg_zero_(dg_select(x, 0, 0));
    dg_tensor *even = dg_index_put(x, DG_INDICES(DG_BY(is_odd)), dg_integer(0), false);
    printf("sums: %s and %s\n", dg_int_text(dg_item(dg_sum(x, DG_ALL_AXES, false))),
           dg_int_text(dg_item(dg_sum(even, DG_ALL_AXES, false))));

    if (dg_scope_end() != DG_OK || dg_with_fake_mode(NULL, on_symbolic_rows, NULL) != DG_OK) {
        (void)fprintf(stderr, "%s: %s\n", dg_last_error()->where, dg_last_error()->message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
