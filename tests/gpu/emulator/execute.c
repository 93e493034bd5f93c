/* Runs a launch: block after block, and in each a warp at a time up to the next barrier. Threads
 * that part at a branch run in turn, the earliest in the code first, until they meet again. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/gpu/emulator/ptx.h"

#define MAX_WARPS (MAX_THREADS / WARP)
#define FINISHED INT_MAX

static jmp_buf failed;
static char fault[256];
static const ptx_instruction *current;

void ptx_fault(const char *what)
{
    (void)snprintf(fault, sizeof fault, "%s, at %.*s", what, (int)strcspn(current->line, ";"),
                   current->line);
    longjmp(failed, 1);
}

static uint32_t passing_guard(const ptx_warp *warp, const ptx_instruction *at, uint32_t lanes)
{
    if (at->guard < 0)
        return lanes;
    uint32_t holds = 0;
    for (int lane = 0; lane < WARP; lane++)
        holds |= (uint32_t)(warp->rows[at->guard][lane] & 1) << lane;
    return lanes & (at->is_guard_negated ? ~holds : holds);
}

static void shuffle(const ptx_warp *warp, const ptx_instruction *at)
{
    ptx_row taken;
    for (int lane = 0; lane < WARP; lane++) {
        if (row_of(warp, at, 3)[lane] != WARP - 1 ||
            (uint32_t)row_of(warp, at, 4)[lane] != ALL_LANES)
            ptx_fault("the emulator shuffles only whole warps");
        taken[lane] = row_of(warp, at, 1)[row_of(warp, at, 2)[lane] % WARP];
    }
    memcpy(row_of(warp, at, 0), taken, sizeof taken);
}

static void perform(const ptx_warp *warp, const ptx_instruction *at, uint32_t lanes)
{
    if (at->op < OP_ld)
        ptx_calculate(warp, at, lanes);
    else if (at->op <= OP_cp)
        ptx_access(warp, at, lanes);
    else if (lanes != ALL_LANES)
        ptx_fault("only some of a warp's threads take part");
    else if (at->op == OP_shfl)
        shuffle(warp, at);
    else
        (at->op == OP_mma ? ptx_multiply_matrices : ptx_load_matrices)(warp, at);
}

/* Runs threads that are together until they part, must wait, or pass where `others` are. */
static void run_together(const ptx_warp *warp, int *places, uint32_t lanes, int others)
{
    const ptx_kernel *kernel = warp->launch->kernel;
    int place = places[__builtin_ctz(lanes)];
    do {
        if (place >= kernel->instruction_count)
            ptx_fault("a thread runs past the last instruction");
        const ptx_instruction *at = current = &kernel->code[place];
        if (at->op == OP_bar || (at->op >= OP_shfl && lanes != ALL_LANES))
            break;
        mock.counts.instructions++;
        uint32_t active = passing_guard(warp, at, lanes);
        place++;
        if (active && (at->op == OP_bra || at->op == OP_ret)) {
            int target = at->op == OP_ret ? FINISHED : (int)row_of(warp, at, 0)[0];
            if (active != lanes) {
                EACH_LANE(lane, lanes)
                    places[lane] = active >> lane & 1 ? target : place;
                return;
            }
            place = target;
        } else if (active) {
            perform(warp, at, active);
        }
    } while (place < others);
    EACH_LANE(lane, lanes)
        places[lane] = place;
}

static uint32_t lanes_at(const int *places, int place)
{
    uint32_t lanes = 0;
    for (int lane = 0; lane < WARP; lane++)
        lanes |= (uint32_t)(places[lane] == place) << lane;
    return lanes;
}

/* The earliest place after that one where threads need not wait for the rest of the warp. */
static int earliest(const ptx_kernel *kernel, const int *places, int after)
{
    int found = FINISHED;
    for (int lane = 0; lane < WARP; lane++)
        if (places[lane] > after && places[lane] < found && kernel->code[places[lane]].op < OP_shfl)
            found = places[lane];
    return found;
}

/* Returns the barrier that the warp stops at, or FINISHED. */
static int run_warp(const ptx_warp *warp, int start)
{
    const ptx_kernel *kernel = warp->launch->kernel;
    int places[WARP];
    for (int lane = 0; lane < WARP; lane++)
        places[lane] = start;
    for (;;) {
        bool is_whole = lanes_at(places, places[0]) == ALL_LANES;
        int place = is_whole ? places[0] : earliest(kernel, places, -1);
        if (is_whole && (place == FINISHED || kernel->code[place].op == OP_bar))
            return place;
        if (place == FINISHED)
            ptx_fault("some of a warp's threads wait for others that never come");
        run_together(warp, places, lanes_at(places, place), earliest(kernel, places, place));
    }
}

static void run_block(const ptx_warp *warps, int count, unsigned block)
{
    const ptx_launch *launch = warps->launch;
    shared_begin_block(launch->kernel->shared_bytes + launch->dynamic_bytes);
    for (int i = 0; i < count; i++)
        for (int lane = 0; lane < WARP; lane++)
            warps[i].rows[ROW_BLOCK][lane] = block;
    for (int start = 0;; shared_pass_barrier()) {
        int stop = 0;
        for (int i = 0; i < count; i++) {
            int own = run_warp(&warps[block % 2 ? count - 1 - i : i], start);
            if (i > 0 && own != stop)
                ptx_fault("a block's threads do not all come to the same barrier");
            stop = own;
        }
        if (stop == FINISHED)
            return;
        start = stop + 1;
    }
}

/* Kept from launch to launch, since most are too short to pay for fresh pages. */
static char *registers(size_t bytes)
{
    static char *kept;
    static size_t room;
    if (bytes > room) {
        free(kept);
        kept = ptx_allocate(room = 2 * bytes, 1);
    }
    return kept;
}

static void run_blocks(const ptx_launch *launch)
{
    static unsigned launches;
    const ptx_kernel *kernel = launch->kernel;
    ptx_warp warps[MAX_WARPS] = {{.launch = launch}};
    int count = (int)launch->threads / WARP;
    size_t row_bytes = sizeof(ptx_row) * (size_t)kernel->row_count;
    size_t each = row_bytes + WARP * kernel->local_bytes;
    char *memory = registers(each * (size_t)count);
    for (int i = 0; i < count; i++, memory += each) {
        warps[i] = (ptx_warp){launch, i * WARP, (ptx_row *)memory, memory + row_bytes};
        for (int k = 0; k < kernel->constant_count; k++)
            for (int lane = 0; lane < WARP; lane++)
                warps[i].rows[kernel->constants[k].row][lane] = kernel->constants[k].value;
        for (int lane = 0; lane < WARP; lane++)
            warps[i].rows[ROW_THREAD][lane] = (uint64_t)i * WARP + (uint64_t)lane;
    }
    bool runs_backwards = launches++ % 2; /* A GPU promises no order. */
    for (unsigned i = 0; i < launch->blocks; i++)
        run_block(warps, count, runs_backwards ? launch->blocks - 1 - i : i);
}

const char *ptx_run(const ptx_launch *launch)
{
    mock.counts.launches++;
    mock.counts.blocks += launch->blocks;
    if (setjmp(failed) != 0)
        return fault;
    run_blocks(launch);
    return NULL;
}
