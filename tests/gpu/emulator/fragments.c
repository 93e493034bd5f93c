/* ldmatrix and mma. The code generator follows the figures of the PTX manual. These layouts are
 * those that NVIDIA's CUTLASS states for the same instructions, so each is a check on the other. */
#include "tests/gpu/emulator/ptx.h"

#define ROWS 16
#define COLUMNS 8
#define MAX_DEPTH 16

/* Thread t's value v is the element at (t % 4) * quad + (t / 4) * group, plus a step for each of
 * v's bits that is set. The first of a matrix's two axes has the step 1. */
typedef struct layout {
    int quad;
    int group;
    int steps[3];
} layout;

static const layout left_halves = {32, 1, {16, 8, 128}}; /* Rows by depth. */
static const layout right_halves = {16, 1, {8, 64}};     /* Columns by depth. */
static const layout left_tf32 = {16, 1, {8, 64}};
static const layout right_tf32 = {8, 1, {32}};
static const layout sums = {32, 1, {16, 8}}; /* Rows by columns. */
static const layout loaded = {2, 8, {1, 64, 128}};
static const layout loaded_transposed = {16, 1, {8, 64, 128}};

static inline int element_of(const layout *of, int thread, int value)
{
    return thread % 4 * of->quad + thread / 4 * of->group + (value & 1) * of->steps[0] +
           (value >> 1 & 1) * of->steps[1] + (value >> 2) * of->steps[2];
}

void ptx_load_matrices(const ptx_warp *warp, const ptx_instruction *at)
{
    if (!HAS(at, x4))
        ptx_fault("the emulator loads only four matrices at a time");
    uint16_t elements[WARP * 8];
    ptx_read_matrix_rows(warp, at, elements);
    const layout *of = HAS(at, trans) ? &loaded_transposed : &loaded;
    for (int word = 0; word < 4; word++)
        for (int thread = 0; thread < WARP; thread++)
            row_of(warp, at, word)[thread] =
                elements[element_of(of, thread, 2 * word)] |
                (uint32_t)elements[element_of(of, thread, 2 * word + 1)] << 16;
    mock.counts.matrix_loads++;
}

static void unpack(const ptx_warp *warp, const ptx_instruction *at, int first, int words,
                   const layout *of, ptx_type type, double *matrix)
{
    int in_a_word = 32 / type.bits;
    for (int value = 0; value < words * in_a_word; value++) {
        const uint64_t *row = row_of(warp, at, first + value / in_a_word);
        for (int thread = 0; thread < WARP; thread++)
            matrix[element_of(of, thread, value)] =
                ptx_real(row[thread] >> value % in_a_word * type.bits & low_bits(type.bits), type);
    }
}

VECTORISED static void accumulate(double *restrict totals, const double *left, const double *right,
                                  int depth)
{
    for (int column = 0; column < COLUMNS; column++)
        for (int k = 0; k < depth; k++)
            for (int row = 0; row < ROWS; row++)
                totals[column * ROWS + row] += left[k * ROWS + row] * right[k * COLUMNS + column];
}

void ptx_multiply_matrices(const ptx_warp *warp, const ptx_instruction *at)
{
    ptx_type type = at->types[1];
    bool is_half = type.bits == 16;
    if (at->operand_count != MAX_OPERANDS || HAS(at, m16n8k16) != is_half)
        ptx_fault("the emulator has no mma of that shape");
    double left[ROWS * MAX_DEPTH] = {0};
    double right[COLUMNS * MAX_DEPTH] = {0};
    double totals[ROWS * COLUMNS] = {0};
    unpack(warp, at, 4, 4, is_half ? &left_halves : &left_tf32, type, left);
    unpack(warp, at, 8, 2, is_half ? &right_halves : &right_tf32, type, right);
    unpack(warp, at, 10, 4, &sums, at->types[0], totals);
    accumulate(totals, left, right, is_half ? MAX_DEPTH : MAX_DEPTH / 2);
    for (int value = 0; value < 4; value++)
        for (int thread = 0; thread < WARP; thread++)
            row_of(warp, at, value)[thread] =
                bits_of_float((float)totals[element_of(&sums, thread, value)]);
    mock.counts.matrix_products++;
}
