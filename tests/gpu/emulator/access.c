/* Loads, stores and asynchronous copies, and what they would cost. */
#include "tests/gpu/emulator/ptx.h"

#define BANKS 32
#define WORD_BYTES 4
#define SECTOR_BYTES 32
#define COPY_BYTES 16
#define WINDOW_SHIFT 56

typedef enum space {
    SPACE_GLOBAL,
    SPACE_SHARED,
    SPACE_LOCAL,
    SPACE_PARAMETERS
} space;

/* One instruction's addresses, each within its space. */
typedef struct request {
    const ptx_warp *warp;
    size_t bytes;
    space in;
    ptx_row addresses;
} request;

static space space_of(const ptx_instruction *at)
{
    if (HAS(at, shared))
        return SPACE_SHARED;
    return HAS(at, local) ? SPACE_LOCAL : (HAS(at, param) ? SPACE_PARAMETERS : SPACE_GLOBAL);
}

uint64_t ptx_window(const ptx_instruction *at)
{
    return (uint64_t)space_of(at) << WINDOW_SHIFT;
}

/* The banks serve 128 bytes in a pass, so wide accesses are taken a part of the warp at a time. */
static void count_conflicts(const request *asked, uint32_t lanes)
{
    size_t unit = asked->bytes > WORD_BYTES ? asked->bytes : WORD_BYTES;
    int together = (int)((size_t)BANKS * WORD_BYTES / unit);
    int unit_bits = __builtin_ctzll(unit);
    for (int first = 0; first < WARP; first += together) {
        uint64_t units[BANKS][WARP];
        int counts[BANKS] = {0};
        int passes = 1;
        EACH_LANE(lane, lanes & (uint32_t)low_bits(together) << first) {
            uint64_t wanted = asked->addresses[lane] >> unit_bits;
            int bank = (int)wanted & (together - 1);
            int place = 0;
            while (place < counts[bank] && units[bank][place] != wanted)
                place++;
            units[bank][place] = wanted;
            counts[bank] += place == counts[bank];
            passes = counts[bank] > passes ? counts[bank] : passes;
        }
        mock.counts.bank_conflicts += passes - 1;
    }
}

static void count_sectors(const request *asked, uint32_t lanes)
{
    uint64_t sectors[WARP];
    int count = 0;
    EACH_LANE(lane, lanes) {
        uint64_t sector = asked->addresses[lane] / SECTOR_BYTES;
        int place = count;
        while (place > 0 && sectors[place - 1] != sector)
            place--;
        if (place == 0)
            sectors[count++] = sector;
        mock.counts.global_bytes += (int64_t)asked->bytes;
    }
    mock.counts.sectors += count;
}

/* `in` is that of a generic address if it is negative. */
static void gather(request *asked, const uint64_t *bases, int64_t offset, int in, uint32_t lanes)
{
    uint64_t window = in < 0 && lanes ? bases[__builtin_ctz(lanes)] >> WINDOW_SHIFT : 0;
    asked->in = (space)(in < 0 ? (int)window : in);
    EACH_LANE(lane, lanes) {
        asked->addresses[lane] = bases[lane] + (uint64_t)offset - (window << WINDOW_SHIFT);
        if (asked->addresses[lane] & (asked->bytes - 1))
            ptx_fault("an access is misaligned");
    }
    if (asked->in == SPACE_SHARED)
        count_conflicts(asked, lanes);
    if (asked->in == SPACE_GLOBAL)
        count_sectors(asked, lanes);
}

static char *locate(const request *asked, uint32_t lane, bool writes)
{
    const ptx_warp *warp = asked->warp;
    const ptx_kernel *kernel = warp->launch->kernel;
    uint64_t address = asked->addresses[lane];
    char *place = NULL;
    if (asked->in == SPACE_SHARED)
        place = (writes ? shared_write : shared_read)(warp->first_thread + (int)lane, address,
                                                      asked->bytes);
    else if (asked->in == SPACE_GLOBAL)
        place = device_locate(address, asked->bytes);
    else if (asked->in == SPACE_LOCAL && address < kernel->local_bytes)
        place = warp->local + lane * kernel->local_bytes + address;
    else if (asked->in == SPACE_PARAMETERS && !writes &&
             address < kernel->parameter_ends[kernel->parameter_count - 1])
        place = (char *)warp->launch->parameters + address;
    if (!place)
        ptx_fault("an access is out of bounds");
    return place;
}

static void start_copies(const ptx_warp *warp, const ptx_instruction *at, uint32_t lanes)
{
    const uint64_t *sizes = row_of(warp, at, at->operand_count - 1);
    uint32_t reading = 0;
    EACH_LANE(lane, lanes)
        reading |= (uint32_t)((uint32_t)sizes[lane] != 0) << lane;
    request to = {warp, .bytes = COPY_BYTES};
    request from = to;
    gather(&to, row_of(warp, at, 0), at->offsets[0], SPACE_SHARED, lanes);
    gather(&from, row_of(warp, at, 1), at->offsets[1], SPACE_GLOBAL, reading);
    EACH_LANE(lane, lanes)
        shared_start_copy(warp->first_thread + (int)lane, to.addresses[lane],
                          reading >> lane & 1 ? locate(&from, lane, false) : NULL,
                          (uint32_t)sizes[lane]);
}

static void copy(const ptx_warp *warp, const ptx_instruction *at, uint32_t lanes)
{
    if (HAS(at, cg)) {
        start_copies(warp, at, lanes);
        return;
    }
    EACH_LANE(lane, lanes) {
        int thread = warp->first_thread + (int)lane;
        if (!HAS(at, wait_group))
            shared_commit_copies(thread);
        if (!HAS(at, commit_group))
            shared_await_copies(thread, HAS(at, wait_all) ? 0 : (int)row_of(warp, at, 0)[lane]);
    }
}

static inline void move_element(void *to, const void *from, size_t bytes)
{
    if (bytes == sizeof(uint32_t))
        memcpy(to, from, sizeof(uint32_t));
    else if (bytes == sizeof(uint64_t))
        memcpy(to, from, sizeof(uint64_t));
    else
        memcpy(to, from, bytes);
}

void ptx_access(const ptx_warp *warp, const ptx_instruction *at, uint32_t lanes)
{
    if (at->op == OP_cp) {
        copy(warp, at, lanes);
        return;
    }
    bool writes = at->op == OP_st;
    int count = at->operand_count - 1;
    size_t size = (size_t)at->types[0].bits / 8;
    request asked = {warp, .bytes = size * (size_t)count};
    bool is_generic = space_of(at) == SPACE_GLOBAL && !HAS(at, global);
    gather(&asked, row_of(warp, at, writes ? 0 : count), at->offsets[0],
           is_generic ? -1 : (int)space_of(at), lanes);
    EACH_LANE(lane, lanes) {
        char *place = locate(&asked, lane, writes);
        for (int i = 0; i < count; i++, place += size) {
            uint64_t *value = &row_of(warp, at, writes + i)[lane];
            move_element(writes ? (void *)place : value, writes ? (void *)value : place, size);
            if (!writes)
                *value = extended(*value, at->types[0]);
        }
    }
}

void ptx_read_matrix_rows(const ptx_warp *warp, const ptx_instruction *at, uint16_t *rows)
{
    request asked = {warp, .bytes = COPY_BYTES};
    gather(&asked, row_of(warp, at, at->first_count), at->offsets[0],
           HAS(at, shared) ? SPACE_SHARED : -1, ALL_LANES);
    if (asked.in != SPACE_SHARED)
        ptx_fault("ldmatrix reads only shared memory");
    EACH_LANE(lane, ALL_LANES)
        memcpy((char *)rows + (size_t)lane * COPY_BYTES, locate(&asked, lane, false), COPY_BYTES);
}
