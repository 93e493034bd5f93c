#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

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

file_bytes file_map(arena *owner, const char *path)
{
    CATCH(frame)
        raise_again();
    int *descriptor = ARENA_NEW(scratch(), int);
    *descriptor = -1;
    arena_defer(scratch(), close_descriptor, descriptor);
    *descriptor = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (*descriptor < 0 || fstat(*descriptor, &status) != 0)
        raise_unreadable(path);
    if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))
        raise_at(NULL, DG_ERROR_UNREADABLE, "cannot read %s: it is a device", path);
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return read_stream(owner, *descriptor, path);

    file_bytes *mapping = ARENA_NEW(owner, file_bytes);
    mapping->size = (size_t)status.st_size;
    mapping->data = mmap(NULL, mapping->size, PROT_READ, MAP_PRIVATE, *descriptor, 0);
    if (mapping->data == MAP_FAILED && errno == ENOMEM)
        raise_at(NULL, DG_ERROR_MEMORY, "out of memory: %s could not be mapped", path);
    if (mapping->data == MAP_FAILED)
        raise_unreadable(path);
    arena_defer(owner, unmap, mapping);
    return *mapping;
}

bool file_is_regular(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

void file_make_folders(const char *path)
{
    char *prefix = arena_format(scratch(), "%s/", path);
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        struct stat status;
        int failure = mkdir(prefix, 0777) == 0 ? 0 : errno;
        if (failure && !(stat(prefix, &status) == 0 && S_ISDIR(status.st_mode)))
            raise_at(NULL, DG_ERROR_UNWRITABLE, "cannot make the folder %s: %s", prefix,
                     strerror(failure == EEXIST ? ENOTDIR : failure));
        *slash = '/';
    }
}

static int write_all(int descriptor, file_bytes part)
{
    for (size_t done = 0; done < part.size;) {
        ssize_t wrote = write(descriptor, part.data + done, part.size - done);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

void file_write(const char *path, const file_bytes *parts, int count)
{
    static atomic_uint serial;
    struct stat status;
    bool in_place = lstat(path, &status) == 0 && !S_ISREG(status.st_mode);
    const char *draft =
        in_place ? path : arena_format(scratch(), "%s.%d-%u.tmp", path, (int)getpid(), serial++);
    int descriptor =
        open(draft, O_WRONLY | O_CREAT | O_CLOEXEC | (in_place ? O_TRUNC : O_EXCL), 0666);
    if (descriptor < 0)
        raise_at(NULL, DG_ERROR_UNWRITABLE, "cannot write %s: %s", path, strerror(errno));
    int failure = 0;
    for (int i = 0; i < count && !failure; i++)
        failure = write_all(descriptor, parts[i]);
    if (close(descriptor) != 0 && !failure)
        failure = errno;
    if (!in_place && !failure && rename(draft, path) != 0)
        failure = errno;
    if (!in_place && failure)
        unlink(draft);
    if (failure)
        raise_at(NULL, DG_ERROR_UNWRITABLE, "cannot write %s: %s", path, strerror(failure));
}

void file_write_text(const char *folder, const char *name, const char *contents)
{
    file_make_folders(folder);
    file_bytes part = {(const unsigned char *)contents, strlen(contents)};
    file_write(arena_format(scratch(), "%s/%s", folder, name), &part, 1);
}
