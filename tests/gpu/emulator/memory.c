/* The GPU's memory. Its addresses are the host's with a bit set that makes any use of them there
 * fault. */
#include <stdlib.h>

#include "tests/gpu/emulator/ptx.h"

#define MAX_ALLOCATIONS 4096
#define ALIGNMENT 256
#define DEVICE_BIT (UINT64_C(1) << 54)

typedef struct allocation {
    uint64_t address;
    size_t bytes;
    char *kept;
} allocation;

static allocation allocations[MAX_ALLOCATIONS];

char *device_locate(uint64_t address, size_t bytes)
{
    static int latest;
    for (int i = mock.blocks_held; i >= 0; i--) {
        int place = i == mock.blocks_held ? latest : i;
        const allocation *each = &allocations[place];
        uint64_t offset = address - each->address;
        if (offset < each->bytes) {
            latest = place;
            return bytes <= each->bytes - offset ? each->kept + offset : NULL;
        }
    }
    return NULL;
}

uint64_t device_allocate(size_t bytes)
{
    void *kept = NULL;
    if (bytes > mock.free_bytes || mock.blocks_held == MAX_ALLOCATIONS ||
        posix_memalign(&kept, ALIGNMENT, bytes) != 0)
        return 0;
    memset(kept, 0x7b, bytes);
    mock.free_bytes -= bytes;
    allocations[mock.blocks_held] = (allocation){(uintptr_t)kept | DEVICE_BIT, bytes, kept};
    return allocations[mock.blocks_held++].address;
}

bool device_free(uint64_t address)
{
    for (int i = 0; i < mock.blocks_held; i++) {
        if (allocations[i].address == address) {
            mock.free_bytes += allocations[i].bytes;
            free(allocations[i].kept);
            allocations[i] = allocations[--mock.blocks_held];
            allocations[mock.blocks_held] = (allocation){0};
            return true;
        }
    }
    return false;
}
