#include "codegen/nvptx/warp_tile.h"

#include "base/integer.h"

/* Without tensor cores, a thread takes this much of the depth at a time. */
#define FMA_DEPTH 4

/* `count` bits of the thread's number from bit `first` on, times the factor. */
static loop_value *thread_bits(loop_function *fn, int first, int count, int factor)
{
    loop_value *bits = loop_with_int(fn, LOOP_AND, team_number(fn, 1 << first), (1 << count) - 1);
    return loop_with_int(fn, LOOP_MUL, bits, factor);
}

static loop_value *plus(loop_function *fn, loop_value *a, loop_value *b)
{
    return loop_binary(fn, LOOP_ADD, a, b);
}

warp_tile tile_new(loop_function *fn, bool on_tensor_cores, dg_dtype dtype, int rows, int columns,
                   int warps_across)
{
    int across_bits = __builtin_ctz((unsigned)warps_across);
    int down_bits = __builtin_ctz((unsigned)fn->threads / WARP_THREADS) - across_bits;
    warp_tile tile = {fn,
                      on_tensor_cores,
                      rows / SLOT_ROWS,
                      columns / QUAD_THREADS,
                      thread_bits(fn, 5 + across_bits, down_bits, rows),
                      .first_column = thread_bits(fn, 5, across_bits, columns)};
    for (int slot = 0; slot < tile.slots; slot++)
        for (int i = 0; i < tile.slot_length; i++)
            tile.sums[slot][i] = loop_variable(fn, loop_int(fn, dtype, 0));
    return tile;
}

coordinate tile_row(const warp_tile *tile, int slot)
{
    return (coordinate){plus(tile->fn, tile->first_row, thread_bits(tile->fn, 2, 3, 1)),
                        slot * SLOT_ROWS};
}

coordinate tile_column(const warp_tile *tile, int element)
{
    int adjacent = tile->on_tensor_cores ? 2 : RUN_LENGTH;
    return (coordinate){plus(tile->fn, tile->first_column, thread_bits(tile->fn, 0, 2, adjacent)),
                        element / adjacent * adjacent * QUAD_THREADS + element % adjacent};
}

/* Loads MMA_SIDE fibers by two chunks of depth, as four matrices of eight fibers by one chunk. They
 * come in the order that an mma takes, since its registers must be adjacent: the fibers vary
 * fastest on the left, and the depth on the right. */
static void load_fragment(const panel *in, coordinate fiber, int depth, loop_value **words)
{
    loop_function *fn = in->fn;
    int chunk = CHUNK_BYTES / (int)dg_dtype_size(in->dtype);
    int fiber_bit = in->is_right;
    int depth_bit = !in->is_right;
    if (!in->is_depth_contiguous &&
        !dtype_is_half(in->dtype)) { /* ldmatrix transposes only halves. */
        loop_value *per_thread = plus(fn, fiber.per_thread, thread_bits(fn, 2, 3, 1));
        for (int i = 0; i < 4; i++) {
            coordinate across = {per_thread, fiber.fixed + (i >> fiber_bit & 1) * SLOT_ROWS};
            coordinate deep = {thread_bits(fn, 0, 2, 1), depth + (i >> depth_bit & 1) * chunk};
            words[i] = loop_load_ordered(fn, panel_address(in, across, deep), DG_UINT32);
        }
        return;
    }
    coordinate deep = {thread_bits(fn, 3 + depth_bit, 1, chunk), depth};
    fiber.per_thread = plus(fn, fiber.per_thread, thread_bits(fn, 3 + fiber_bit, 1, SLOT_ROWS));
    coordinate *row = in->is_depth_contiguous ? &fiber : &deep;
    row->per_thread = plus(fn, row->per_thread, thread_bits(fn, 0, 3, 1));
    loop_value *loaded =
        loop_load_matrices(fn, panel_address(in, fiber, deep), !in->is_depth_contiguous);
    for (int i = 0; i < 4; i++)
        words[i] = loop_shuffle(fn, LOOP_EXTRACT, loaded, i);
}

/* One mma: slots from `slot` on, by that half of the columns from element `first` on. */
static void multiply_half(const warp_tile *tile, dg_dtype dtype, loop_value *const *left,
                          loop_value *const *right, int slot, int first)
{
    loop_function *fn = tile->fn;
    right += first % RUN_LENGTH;
    loop_value *operands[LOOP_MMA_OPERANDS] = {left[0], left[1],  left[2],
                                               left[3], right[0], right[1]};
    for (int i = 0; i < 4; i++)
        operands[LOOP_MMA_WORDS + i] = loop_get(fn, tile->sums[slot + i / 2][first + i % 2]);
    loop_value *sums = loop_mma(fn, dtype, operands);
    for (int i = 0; i < 4; i++)
        loop_set(fn, tile->sums[slot + i / 2][first + i % 2],
                 loop_shuffle(fn, LOOP_EXTRACT, sums, i));
}

void tile_multiply_words(const warp_tile *tile, loop_value *const *words, const panel *right,
                         int right_offset)
{
    for (int first = 0; first < tile->slot_length; first += RUN_LENGTH) {
        loop_value *fragment[4];
        load_fragment(right, (coordinate){tile->first_column, first * QUAD_THREADS}, right_offset,
                      fragment);
        for (int slot = 0; slot < tile->slots; slot += 2)
            for (int half = 0; half < 2; half++)
                multiply_half(tile, right->dtype, words + 2 * slot, fragment, slot,
                              first + 2 * half);
    }
}

static void multiply_on_tensor_cores(const warp_tile *tile, const panel *left, const panel *right,
                                     int depth, int right_offset)
{
    for (int k = 0; k < depth; k += 2 * CHUNK_BYTES / (int)dg_dtype_size(left->dtype)) {
        loop_value *words[2 * MAX_SLOTS] = {0};
        for (int slot = 0; slot < tile->slots; slot += 2)
            load_fragment(left, (coordinate){tile->first_row, slot * SLOT_ROWS}, k,
                          words + 2 * slot);
        tile_multiply_words(tile, words, right, right_offset + k);
    }
}

/* Reads one element through the widest load that contains it. The builder shares that load. */
static loop_value *read_element(const panel *in, coordinate fiber, coordinate depth)
{
    int lanes = (int)int_min(CHUNK_BYTES / (int)dg_dtype_size(in->dtype), RUN_LENGTH);
    if (!in->is_depth_contiguous && !in->is_right)
        lanes = 1;
    coordinate *along = in->is_depth_contiguous ? &depth : &fiber;
    int lane = along->fixed % lanes;
    along->fixed -= lane;
    loop_value *loaded = loop_load(in->fn, panel_address(in, fiber, depth), in->dtype, lanes, NULL);
    return loop_shuffle(in->fn, LOOP_EXTRACT, loaded, lane);
}

static void multiply_without_tensor_cores(const warp_tile *tile, const panel *left,
                                          const panel *right, int depth, int right_offset)
{
    loop_function *fn = tile->fn;
    loop_value *first =
        loop_for(fn, LOOP_SERIAL, loop_index(fn, 0), loop_index(fn, depth), FMA_DEPTH);
    for (int k = 0; k < FMA_DEPTH; k++) {
        loop_value *rights[MAX_SLOT_LENGTH] = {0};
        for (int i = 0; i < tile->slot_length; i++)
            rights[i] =
                read_element(right, tile_column(tile, i), (coordinate){first, right_offset + k});
        for (int slot = 0; slot < tile->slots; slot++) {
            loop_value *factor = read_element(left, tile_row(tile, slot), (coordinate){first, k});
            for (int i = 0; i < tile->slot_length; i++)
                loop_set(fn, tile->sums[slot][i],
                         loop_fma(fn, factor, rights[i], loop_get(fn, tile->sums[slot][i])));
        }
    }
    loop_end(fn);
}

void tile_multiply(const warp_tile *tile, const panel *left, const panel *right, int depth,
                   int right_offset)
{
    (tile->on_tensor_cores ? multiply_on_tensor_cores
                           : multiply_without_tensor_cores)(tile, left, right, depth, right_offset);
}

/* An mma leaves each thread two pairs, eight columns apart. It keeps one and swaps the other. */
loop_value *tile_run(const warp_tile *tile, loop_value *const *elements)
{
    loop_function *fn = tile->fn;
    if (!tile->on_tensor_cores)
        return loop_vector(fn, elements, RUN_LENGTH);
    loop_value *is_odd = loop_with_int(fn, LOOP_NE, team_member(fn, 2), 0);
    loop_value *partner = loop_with_int(fn, LOOP_XOR, team_member(fn, WARP_THREADS), 1);
    loop_value *run[RUN_LENGTH];
    for (int i = 0; i < 2; i++) {
        loop_value *received =
            warp_shuffle(fn, loop_select(fn, is_odd, elements[i], elements[2 + i]), partner);
        run[i] = loop_select(fn, is_odd, received, elements[i]);
        run[2 + i] = loop_select(fn, is_odd, elements[2 + i], received);
    }
    return loop_vector(fn, run, RUN_LENGTH);
}

loop_value *tile_run_column(const warp_tile *tile)
{
    loop_function *fn = tile->fn;
    if (!tile->on_tensor_cores)
        return tile_column(tile, 0).per_thread;
    return plus(fn, tile->first_column,
                plus(fn, thread_bits(fn, 0, 1, 2 * RUN_LENGTH), thread_bits(fn, 1, 1, RUN_LENGTH)));
}

/* Registers cannot be indexed, and an epilogue for each of up to 128 sums would be slow to compile.
 * So each iteration takes the first slot, and shifts the others up. */
void tile_visit(const warp_tile *tile, run_visitor visit, void *context)
{
    loop_function *fn = tile->fn;
    loop_value *rows = loop_for(fn, LOOP_SERIAL, loop_index(fn, 0),
                                loop_index(fn, (int64_t)tile->slots * SLOT_ROWS), SLOT_ROWS);
    for (int first = 0; first < tile->slot_length; first += RUN_LENGTH) {
        loop_value *elements[RUN_LENGTH];
        for (int i = 0; i < RUN_LENGTH; i++)
            elements[i] = loop_get(fn, tile->sums[0][first + i]);
        visit(context, plus(fn, tile_row(tile, 0).per_thread, rows),
              loop_with_int(fn, LOOP_ADD, tile_run_column(tile), (int64_t)first * QUAD_THREADS),
              tile_run(tile, elements));
    }
    for (int slot = 1; slot < tile->slots; slot++)
        for (int i = 0; i < tile->slot_length; i++)
            loop_set(fn, tile->sums[slot - 1][i], loop_get(fn, tile->sums[slot][i]));
    loop_end(fn);
}
