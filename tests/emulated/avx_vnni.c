#include "tests/emulated/avx_vnni.h"

#if defined(__x86_64__)
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define VPDPBUSD 0x50
#define VPDPWSSD 0x52

/* Offsets in the XSAVE area: the registers' low and high halves, and which of those it holds. */
#define LOW_HALVES 160
#define HIGH_HALVES 576
#define STATE_BITS 512
#define HALF_BYTES ((size_t)16)

typedef union ymm {
    uint8_t bytes[32];
    int8_t signed_bytes[32];
    int16_t shorts[16];
    uint32_t words[8];
} ymm;

/* Halves that are all zero need not have been saved. */
static uint8_t *half_of(uint8_t *area, int number, int half)
{
    uint8_t *halves = area + (half ? HIGH_HALVES : LOW_HALVES);
    if (!(area[STATE_BITS] & 2 << half))
        memset(halves, 0, 16 * HALF_BYTES);
    area[STATE_BITS] |= 2 << half;
    return halves + (size_t)number * HALF_BYTES;
}

static ymm read_register(uint8_t *area, int number)
{
    ymm value;
    for (int half = 0; half < 2; half++)
        memcpy(value.bytes + half * HALF_BYTES, half_of(area, number, half), HALF_BYTES);
    return value;
}

/* Decodes the memory operand that starts at the ModRM byte, and moves `*next` past it. `extended`
 * has the VEX prefix's bits R, X and B. */
static greg_t read_address(const greg_t *saved, int extended, const uint8_t **next)
{
    static const int names[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15};
    int mode = **next >> 6;
    int base = *(*next)++ & 7;
    bool has_sib = base == 4;
    greg_t address = 0;
    if (has_sib) {
        int index = (**next >> 3 & 7) | (extended & 2) << 2;
        address = index == 4 ? 0 : saved[names[index]] * (1 << (**next >> 6));
        base = *(*next)++ & 7;
    }
    bool has_base = mode != 0 || base != 5;
    int32_t offset = 0;
    if (mode == 1) {
        offset = (*(*next)++ ^ 0x80) - 0x80;
    } else if (mode == 2 || !has_base) {
        memcpy(&offset, *next, sizeof offset);
        *next += sizeof offset;
    }
    if (has_base)
        return address + offset + saved[names[base | (extended & 1) << 3]];
    return offset + (has_sib ? address : (greg_t)*next);
}

static void emulate(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    uint8_t *area = (uint8_t *)machine->fpregs;
    const uint8_t *code = info->si_addr;
    if (code[0] != 0xc4 || (code[1] & 31) != 2 || (code[2] & 0x83) != 1 ||
        (code[3] != VPDPBUSD && code[3] != VPDPWSSD))
        abort();
    int extended = (code[1] ^ 0xff) >> 5;
    int lanes = code[2] & 4 ? 8 : 4;
    int target = (code[4] >> 3 & 7) | (extended & 4) << 1;
    ymm a = read_register(area, (code[2] ^ 0xff) >> 3 & 15);
    ymm b = read_register(area, (code[4] & 7) | (extended & 1) << 3);
    const uint8_t *next = code + 4;
    if (code[4] >> 6 == 3) {
        next++;
    } else {
        greg_t address = read_address(machine->gregs, extended, &next);
        const void *operand = NULL;
        memcpy((void *)&operand, &address, sizeof operand);
        memcpy(&b, operand, (size_t)lanes * sizeof(uint32_t));
    }
    ymm sums = read_register(area, target);
    for (int i = 0; code[3] == VPDPBUSD && i < 4 * lanes; i++)
        sums.words[i / 4] += (uint32_t)(a.bytes[i] * b.signed_bytes[i]);
    for (int i = 0; code[3] == VPDPWSSD && i < 2 * lanes; i++)
        sums.words[i / 2] += (uint32_t)(a.shorts[i] * b.shorts[i]);
    if (lanes == 4)
        memset(sums.bytes + HALF_BYTES, 0, HALF_BYTES);
    for (int half = 0; half < 2; half++)
        memcpy(half_of(area, target, half), sums.bytes + half * HALF_BYTES, HALF_BYTES);
    machine->gregs[REG_RIP] = (greg_t)next;
}

bool avx_vnni_emulate(void)
{
    struct sigaction action = {.sa_sigaction = emulate, .sa_flags = SA_SIGINFO};
    return __builtin_cpu_supports("avx2") && sigaction(SIGILL, &action, NULL) == 0;
}
#else
bool avx_vnni_emulate(void)
{
    return false;
}
#endif
