#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

#define MOST_COPIED_BYTES (32 << 20)

static void unmap(void *mapping)
{
    const file_bytes *bytes = mapping;
    munmap((void *)bytes->data, bytes->size);
}

static void close_descriptor(void *descriptor)
{
    if (*(int *)descriptor >= 0)
        close(*(int *)descriptor);
}

_Noreturn static void raise_unreadable(const char *path)
{
    raise_at(NULL, DG_ERROR_UNREADABLE, "cannot read %s: %s", path, strerror(errno));
}

static file_bytes read_stream(arena *owner, int descriptor, const char *path)
{
    text contents = {.owner = owner};
    char chunk[4096];
    for (ssize_t got = 0; (got = read(descriptor, chunk, sizeof chunk)) != 0;) {
        if (got > 0)
            text_add_bytes(&contents, chunk, (size_t)got);
        else if (errno != EINTR)
            raise_unreadable(path);
    }
    return (file_bytes){(const unsigned char *)text_string(&contents), contents.length};
}

/* The scratch arena closes it. */
static int open_to_read(const char *path, int flags, struct stat *status)
{
    int *descriptor = ARENA_NEW(scratch(), int);
    *descriptor = -1;
    arena_defer(scratch(), close_descriptor, descriptor);
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | flags);
    if (*descriptor < 0 || fstat(*descriptor, status) != 0)
        raise_unreadable(path);
    return *descriptor;
}

file_bytes file_read_private(arena *owner, const char *path)
{
    CATCH(frame)
        raise_again();
    struct stat status;
    int descriptor = open_to_read(path, O_NOFOLLOW | O_NONBLOCK, &status);
    if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() ||
        (status.st_mode & (S_IWGRP | S_IWOTH)))
        raise_at(NULL, DG_ERROR_UNREADABLE, "%s is not a file that only this user can write", path);
    return read_stream(owner, descriptor, path);
}

file_bytes file_map(arena *owner, const char *path)
{
    CATCH(frame)
        raise_again();
    struct stat status;
    int descriptor = open_to_read(path, 0, &status);
    if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))
        raise_at(NULL, DG_ERROR_UNREADABLE, "cannot read %s: it is a device", path);
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return read_stream(owner, descriptor, path);

    file_bytes *mapping = ARENA_NEW(owner, file_bytes);
    mapping->size = (size_t)status.st_size;
    mapping->data = mmap(NULL, mapping->size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (mapping->data == MAP_FAILED && errno == ENOMEM)
        raise_at(NULL, DG_ERROR_MEMORY, "out of memory: %s could not be mapped", path);
    if (mapping->data == MAP_FAILED)
        raise_unreadable(path);
    arena_defer(owner, unmap, mapping);
    return *mapping;
}

static void page_out_if_inside(const void *mapping, const void *part)
{
    const file_bytes *whole = mapping;
    const file_bytes *bytes = part;
    size_t offset = (uintptr_t)bytes->data - (uintptr_t)whole->data;
    if (offset >= whole->size || bytes->size > whole->size - offset)
        return;
    size_t lead = offset % (size_t)getpagesize();
    (void)madvise((void *)(bytes->data - lead), lead + bytes->size, MADV_DONTNEED);
}

static void page_out_in_arena(const void *owner, const void *part)
{
    arena_visit(owner, unmap, page_out_if_inside, part);
    arena_visit(owner, arena_free, page_out_in_arena, part);
}

void file_page_out(const arena *owner, file_bytes part)
{
    page_out_in_arena(owner, &part);
}

file_bytes file_copy_or_map(arena *owner, const char *path)
{
    CATCH(frame)
        raise_again();
    arena *holder = arena_new_child(scratch());
    file_bytes contents = file_map(holder, path);
    if (contents.size > MOST_COPIED_BYTES)
        arena_move_child(holder, scratch(), owner);
    else
        contents.data = arena_copy(owner, contents.data, contents.size);
    return contents;
}

bool file_is_regular(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}
