#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cancel.h"
#include "base/error.h"
#include "base/file_clone.h"
#include "base/memory.h"
#include "base/text.h"

/* A snapshot is a mapped copy on disk only if the model's files so far total MIN_CLONED_BYTES, and
 * this file has MIN_MAPPED_BYTES. Otherwise it is a copy in memory. */
#define MIN_CLONED_BYTES (1 << 20)
#define MIN_MAPPED_BYTES (16 << 10)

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

/* A slot for a file descriptor, which the scratch arena closes. */
static int *new_descriptor(void)
{
    int *descriptor = ARENA_NEW(scratch(), int);
    *descriptor = -1;
    arena_defer(scratch(), close_descriptor, descriptor);
    return descriptor;
}

static int open_to_read(const char *path, int flags, struct stat *status)
{
    int *descriptor = new_descriptor();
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

/* A regular file that is open, and not empty. */
typedef struct open_file {
    const char *path;
    int descriptor;
    struct stat status;
    size_t earlier_bytes; /* The size of the same model's earlier files. */
} open_file;

static file_bytes map_whole(arena *owner, const open_file *file)
{
    file_bytes *mapping = ARENA_NEW(owner, file_bytes);
    mapping->size = (size_t)file->status.st_size;
    mapping->data = mmap(NULL, mapping->size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (mapping->data == MAP_FAILED && errno == ENOMEM)
        raise_at(NULL, DG_ERROR_MEMORY, "out of memory: %s could not be mapped", file->path);
    if (mapping->data == MAP_FAILED)
        raise_unreadable(file->path);
    arena_defer(owner, unmap, mapping);
    return *mapping;
}

/* A file that changed during the copy could give a mixture of two versions. */
static void expect_unchanged(const open_file *file)
{
    struct stat now;
    if (fstat(file->descriptor, &now) != 0)
        raise_unreadable(file->path);
    if (now.st_size != file->status.st_size ||
        memcmp(&now.st_mtim, &file->status.st_mtim, sizeof now.st_mtim) != 0)
        raise_at(NULL, DG_ERROR_UNREADABLE, "cannot read %s: it changed while it was being read",
                 file->path);
}

static file_bytes read_whole(arena *owner, const open_file *file)
{
    size_t size = (size_t)file->status.st_size;
    unsigned char *data = memory_alloc_aligned(size);
    arena_defer(owner, memory_free, data);
    memory_prefer_huge_pages(data, size);
    size_t done = 0;
    for (ssize_t got = -1; got != 0 && done < size;) {
        cancel_point();
        got = pread(file->descriptor, data + done, FILE_IO_CHUNK(size - done), (off_t)done);
        if (got < 0 && errno != EINTR)
            raise_unreadable(file->path);
        done += got > 0 ? (size_t)got : 0;
    }
    expect_unchanged(file);
    return (file_bytes){data, done};
}

static file_bytes clone_whole(arena *owner, const open_file *file)
{
    int *clone = new_descriptor();
    size_t size = (size_t)file->status.st_size;
    if (size < MIN_MAPPED_BYTES || file->earlier_bytes + size < MIN_CLONED_BYTES ||
        !file_clone(file->descriptor, file->status.st_size, clone))
        return read_whole(owner, file);
    expect_unchanged(file);
    return map_whole(owner, &(open_file){file->path, *clone, .status = file->status});
}

/* Loads a non-empty regular file with `load_regular`, and reads a pipe or an empty file to its
 * end. */
static file_bytes load_file(arena *owner, open_file file,
                            file_bytes (*load_regular)(arena *, const open_file *))
{
    CATCH(frame)
        raise_again();
    const char *path = file.path;
    file.descriptor = open_to_read(path, 0, &file.status);
    if (S_ISCHR(file.status.st_mode) || S_ISBLK(file.status.st_mode))
        raise_at(NULL, DG_ERROR_UNREADABLE, "cannot read %s: it is a device", path);
    if (S_ISREG(file.status.st_mode) && file.status.st_size > 0)
        return load_regular(owner, &file);
    file_bytes streamed = read_stream(scratch(), file.descriptor, path);
    void *aligned = memory_alloc_aligned(streamed.size);
    arena_defer(owner, memory_free, aligned);
    return (file_bytes){memcpy(aligned, streamed.data, streamed.size), streamed.size};
}

file_bytes file_read(arena *owner, const char *path)
{
    return load_file(owner, (open_file){.path = path}, read_whole);
}

file_bytes file_snapshot(arena *owner, const char *path, size_t earlier_bytes)
{
    return load_file(owner, (open_file){path, .earlier_bytes = earlier_bytes}, clone_whole);
}

file_bytes file_map(arena *owner, const char *path)
{
    return load_file(owner, (open_file){.path = path}, map_whole);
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

bool file_starts_with(const char *path, const char *prefix)
{
    CATCH(frame)
        raise_again();
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    size_t length = strlen(prefix);
    char *start = ARENA_ARRAY(scratch(), char, length);
    return pread(open_to_read(path, 0, &status), start, length, 0) == (ssize_t)length &&
           memcmp(start, prefix, length) == 0;
}
