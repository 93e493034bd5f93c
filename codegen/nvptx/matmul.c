/* A block's tile of a product. While one pair of panels is multiplied, the next is on its way. */
#include "codegen/nvptx/staging.h"

/* A thread keeps its sums in vectors. */
#define SUM_LANES 4
#define MOST_SUMS (PRODUCT_TILE * PRODUCT_TILE / RT_GPU_THREADS / SUM_LANES)

/* Without tensor cores, this many threads lie across the tile, and the others below them. */
#define THREADS_ACROSS (PRODUCT_TILE / SUM_LANES)
#define THREADS_DOWN (RT_GPU_THREADS / THREADS_ACROSS)

/* With them, each warp takes a quarter of the tile, in pieces of this size. */
#define PIECE_ROWS 16
#define PIECE_COLUMNS 8
#define PIECES_ACROSS (PRODUCT_TILE / 2 / PIECE_COLUMNS)
#define QUAD_THREADS 4

typedef struct matmul {
    loop_function *fn;
    staged_operand left;
    staged_operand right;
    bool uses_tensor_cores;
    int sum_count;
    loop_value *sums[MOST_SUMS];
    loop_value *left_panel;
    loop_value *right_panel;
} matmul;

static loop_value *plus(const matmul *mm, loop_value *index, int amount)
{
    return loop_with_int(mm->fn, LOOP_ADD, index, amount);
}

/* A thread's four columns lie side by side where that lets it read them at once. */
static loop_value *plain_column(const matmul *mm, int lane)
{
    loop_value *across = team_member(mm->fn, THREADS_ACROSS);
    if (mm->right.runs_deep)
        return plus(mm, across, lane * THREADS_ACROSS);
    return plus(mm, loop_with_int(mm->fn, LOOP_MUL, across, SUM_LANES), lane);
}

static loop_value *plain_row(const matmul *mm, int sum)
{
    return plus(mm, team_number(mm->fn, THREADS_ACROSS), sum * THREADS_DOWN);
}

static void multiply_plainly(const matmul *mm)
{
    loop_function *fn = mm->fn;
    dg_dtype dtype = mm->left.dtype;
    loop_value *k = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), loop_index(fn, mm->left.depth), 1);
    loop_value *first = staging_address(&mm->right, mm->right_panel, plain_column(mm, 0), k);
    loop_value *right = NULL;
    if (mm->right.runs_deep) {
        int pitch = (PANEL_DEPTH_BYTES + PANEL_PADDING_BYTES) / (int)dg_dtype_size(dtype);
        right = loop_gather(fn, first, dtype,
                            loop_with_int(fn, LOOP_MUL, loop_lane(fn, DG_INT32, SUM_LANES),
                                          (int64_t)THREADS_ACROSS * pitch));
    } else {
        right = loop_load(fn, first, dtype, SUM_LANES, NULL);
    }
    for (int i = 0; i < mm->sum_count; i++) {
        loop_value *place = staging_address(&mm->left, mm->left_panel, plain_row(mm, i), k);
        loop_value *left = loop_load(fn, place, dtype, 1, NULL);
        loop_set(fn, mm->sums[i], loop_fma(fn, left, right, loop_get(fn, mm->sums[i])));
    }
    loop_end(fn);
}

/* The first row and column of the piece that a sum belongs to. */
static loop_value *piece_row(const matmul *mm, int sum)
{
    loop_value *half = team_number(mm->fn, RT_GPU_THREADS / 2);
    return plus(mm, loop_with_int(mm->fn, LOOP_MUL, half, mm->left.lines / 2),
                sum / PIECES_ACROSS * PIECE_ROWS);
}

static loop_value *piece_column(const matmul *mm, int sum)
{
    loop_value *half = loop_with_int(mm->fn, LOOP_AND, team_number(mm->fn, WARP_THREADS), 1);
    return plus(mm, loop_with_int(mm->fn, LOOP_MUL, half, PRODUCT_TILE / 2),
                sum % PIECES_ACROSS * PIECE_COLUMNS);
}

/* Each four threads of a warp hold one line of a piece. */
static loop_value *quad_line(const matmul *mm, loop_value *first)
{
    loop_value *quad = loop_with_int(mm->fn, LOOP_AND, team_number(mm->fn, QUAD_THREADS),
                                     WARP_THREADS / QUAD_THREADS - 1);
    return loop_binary(mm->fn, LOOP_ADD, first, quad);
}

/* The thread's word among the four that follow word number `first_word` of a line. */
static loop_value *read_word(const matmul *mm, const staged_operand *operand, loop_value *line,
                             int first_word)
{
    loop_function *fn = mm->fn;
    loop_value *panel = operand->is_right ? mm->right_panel : mm->left_panel;
    int elements = (int)(sizeof(uint32_t) / dg_dtype_size(operand->dtype));
    loop_value *k =
        loop_with_int(fn, LOOP_MUL, plus(mm, team_member(fn, QUAD_THREADS), first_word), elements);
    if (elements == 1 || operand->runs_deep)
        return loop_load(fn, staging_address(operand, panel, line, k), DG_UINT32, 1, NULL);
    loop_value *halves[2];
    for (int i = 0; i < 2; i++) {
        loop_value *place = staging_address(operand, panel, line, plus(mm, k, i));
        halves[i] = loop_convert(fn, loop_load(fn, place, DG_UINT16, 1, NULL), DG_UINT32);
    }
    return loop_binary(fn, LOOP_OR, halves[0], loop_with_int(fn, LOOP_SHL, halves[1], 16));
}

static void multiply_on_tensor_cores(const matmul *mm)
{
    loop_function *fn = mm->fn;
    for (int word = 0; word < PANEL_DEPTH_BYTES / (int)sizeof(uint32_t); word += 2 * QUAD_THREADS) {
        for (int i = 0; i < mm->sum_count; i++) {
            loop_value *row = quad_line(mm, piece_row(mm, i));
            loop_value *column = quad_line(mm, piece_column(mm, i));
            loop_value *words[LOOP_MMA_WORDS];
            for (int w = 0; w < 4; w++)
                words[w] = read_word(mm, &mm->left, plus(mm, row, w % 2 * PIECE_ROWS / 2),
                                     word + w / 2 * QUAD_THREADS);
            for (int w = 0; w < 2; w++)
                words[4 + w] = read_word(mm, &mm->right, column, word + w * QUAD_THREADS);
            loop_set(fn, mm->sums[i],
                     loop_mma(fn, mm->left.dtype, words, loop_get(fn, mm->sums[i])));
        }
    }
}

/* `adds` is a condition, or NULL if it never holds. */
static void store_sums(const matmul *mm, loop_value *tile, loop_value *stride, loop_value *adds)
{
    loop_function *fn = mm->fn;
    for (int i = 0; i < mm->sum_count; i++) {
        loop_value *sum = loop_get(fn, mm->sums[i]);
        for (int lane = 0; lane < SUM_LANES; lane++) {
            loop_value *row = NULL;
            loop_value *column = NULL;
            if (mm->uses_tensor_cores) {
                row = plus(mm, quad_line(mm, piece_row(mm, i)), lane / 2 * PIECE_ROWS / 2);
                column = loop_fma(fn, team_member(fn, QUAD_THREADS), loop_index(fn, 2),
                                  plus(mm, piece_column(mm, i), lane % 2));
            } else {
                row = plain_row(mm, i);
                column = plain_column(mm, lane);
            }
            loop_value *place =
                loop_address(fn, tile, sum->dtype, loop_fma(fn, row, stride, column));
            loop_value *value = loop_shuffle(fn, LOOP_EXTRACT, sum, lane);
            if (adds)
                value = loop_select(
                    fn, adds,
                    loop_binary(fn, LOOP_ADD, loop_load_now(fn, place, sum->dtype), value), value);
            loop_store(fn, place, value, NULL);
        }
    }
}

static void choose_panels(matmul *mm, loop_value *step)
{
    loop_function *fn = mm->fn;
    loop_value *pair = loop_with_int(fn, LOOP_AND, step, 1);
    mm->left_panel = loop_address(fn, loop_shared(fn, 4 * PANEL_BYTES), DG_UINT8,
                                  loop_with_int(fn, LOOP_MUL, pair, (int64_t)2 * PANEL_BYTES));
    mm->right_panel =
        loop_address(fn, mm->left_panel, DG_UINT8, loop_index(fn, (int64_t)PANEL_BYTES));
}

/* Step i fetches pair i and multiplies pair i - 1. */
static void multiply_panels(matmul *mm, span depth)
{
    loop_function *fn = mm->fn;
    loop_value *pairs =
        loop_with_int(fn, LOOP_SHR, plus(mm, span_length(fn, depth), mm->left.depth - 1),
                      __builtin_ctz((unsigned)mm->left.depth));
    loop_value *step = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), plus(mm, pairs, 1), 1);
    loop_if(fn, loop_binary(fn, LOOP_LT, step, pairs));
    choose_panels(mm, step);
    loop_value *first_depth = loop_fma(fn, step, loop_index(fn, mm->left.depth), depth.begin);
    staging_fill(&mm->left, mm->left_panel, first_depth);
    staging_fill(&mm->right, mm->right_panel, first_depth);
    loop_end(fn);

    loop_if(fn, loop_with_int(fn, LOOP_NE, step, 0));
    choose_panels(mm, plus(mm, step, -1));
    if (mm->uses_tensor_cores)
        multiply_on_tensor_cores(mm);
    else
        multiply_plainly(mm);
    loop_end(fn);
    if (mm->left.is_copied || mm->right.is_copied) {
        loop_synchronise(fn, LOOP_COMMIT_COPIES);
        loop_await_copies(fn, 0);
    }
    loop_synchronise(fn, LOOP_BARRIER);
    loop_end(fn);
}

static void emit_tile(loop_nest *nest, const schedule_step *step)
{
    loop_function *fn = nest->lower.fn;
    matmul mm = {.fn = fn,
                 .left = staging_plan(nest, false, step->lanes),
                 .right = staging_plan(nest, true, PRODUCT_TILE),
                 .uses_tensor_cores = step->routine == &gpu_tensor_cores,
                 .sum_count = MOST_SUMS * step->lanes / PRODUCT_TILE};
    memory_block tile = nest->buffers[step->stage];
    span columns = nest_span(nest, ROLE_COLUMN);
    span depth = nest_span(nest, ROLE_DEPTH);
    loop_if(fn, loop_binary(fn, LOOP_LT, columns.begin, columns.end));
    for (int i = 0; i < mm.sum_count; i++)
        mm.sums[i] = loop_variable(fn, loop_splat(fn, loop_int(fn, tile.dtype, 0), SUM_LANES));
    multiply_panels(&mm, depth);
    store_sums(&mm, nest_block_start(nest, tile, ROLE_COLUMN),
               lower_scalar(&nest->lower, tile.stride),
               sym_is(depth.block, 0) ? NULL : loop_with_int(fn, LOOP_NE, depth.begin, 0));
    loop_end(fn);
}

const step_routine gpu_thread_tiles = {"a tile for each thread", emit_tile};
const step_routine gpu_tensor_cores = {"tensor cores", emit_tile};
