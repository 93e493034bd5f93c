#include "runtime/relocate.h"

#include <string.h>

#if defined(__x86_64__)

void rt_write_jump(char *address, uint64_t target)
{
    static const unsigned char jump_through_next_word[] = {0xff, 0x25, 0, 0, 0, 0};
    memcpy(address, jump_through_next_word, sizeof jump_through_next_word);
    memcpy(address + sizeof jump_through_next_word, &target, sizeof target);
}

bool rt_relocate(uint32_t type, char *address, uint64_t target)
{
    if (type != R_X86_64_PC32 && type != R_X86_64_PLT32)
        return false;
    uint32_t distance = (uint32_t)(target - (uintptr_t)address);
    memcpy(address, &distance, sizeof distance);
    return true;
}

#else

void rt_write_jump(char *address, uint64_t target)
{
    static const uint32_t load_x16_and_branch[] = {0x58000050, 0xd61f0200};
    memcpy(address, load_x16_and_branch, sizeof load_x16_and_branch);
    memcpy(address + sizeof load_x16_and_branch, &target, sizeof target);
}

static bool set_field(char *address, int lowest_bit, int width, uint64_t value)
{
    uint32_t instruction = 0;
    memcpy(&instruction, address, sizeof instruction);
    uint32_t mask = ((1U << width) - 1) << lowest_bit;
    instruction = (instruction & ~mask) | ((uint32_t)(value << lowest_bit) & mask);
    memcpy(address, &instruction, sizeof instruction);
    return true;
}

bool rt_relocate(uint32_t type, char *address, uint64_t target)
{
    uint64_t pages = (target >> 12) - ((uintptr_t)address >> 12);
    uint64_t in_page = target & 0xfff;
    switch (type) {
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26:
        return set_field(address, 0, 26, (target - (uintptr_t)address) >> 2);
    case R_AARCH64_ADR_PREL_PG_HI21:
        return set_field(address, 29, 2, pages) && set_field(address, 5, 19, pages >> 2);
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC:
        return set_field(address, 10, 12, in_page);
    case R_AARCH64_LDST16_ABS_LO12_NC:
        return set_field(address, 10, 12, in_page >> 1);
    case R_AARCH64_LDST32_ABS_LO12_NC:
        return set_field(address, 10, 12, in_page >> 2);
    case R_AARCH64_LDST64_ABS_LO12_NC:
        return set_field(address, 10, 12, in_page >> 3);
    case R_AARCH64_LDST128_ABS_LO12_NC:
        return set_field(address, 10, 12, in_page >> 4);
    default:
        return false;
    }
}

#endif
