#include "base/file_clone.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/cancel.h"
#include "base/file.h"
#include "base/memory.h"

/* Rejects tmpfs, whose files use memory too. To leave room for others, a copy may take at most half
 * of the disk's free space. */
static bool disk_is_suitable(int clone, off_t size)
{
    struct statfs disk;
    return fstatfs(clone, &disk) == 0 && disk.f_type != TMPFS_MAGIC && disk.f_type != RAMFS_MAGIC &&
           disk.f_bavail * (size_t)disk.f_bsize / 2 >= (size_t)size;
}

static bool copy_range(int source, int clone, off_t at, off_t end)
{
    if (end <= at || lseek(clone, at, SEEK_SET) < 0)
        return false;
    /* Allocating the range at once is faster than page by page. */
    (void)fallocate(clone, 0, at, end - at);
    while (at < end) {
        cancel_point();
        ssize_t sent = sendfile(clone, source, &at, FILE_IO_CHUNK(end - at));
        if (sent == 0 || (sent < 0 && errno != EINTR))
            return false;
    }
    return true;
}

/* A file system with reflinks copies no data. On the others, holes are preserved. */
static bool copy_contents(int source, int clone, off_t size)
{
    if (ioctl(clone, FICLONE, source) == 0)
        return true;
    for (off_t end = 0; end < size;) {
        off_t at = lseek(source, end, SEEK_DATA);
        if (at < 0 && errno == ENXIO)
            break;
        end = lseek(source, at, SEEK_HOLE);
        if (!copy_range(source, clone, at, end))
            return false;
    }
    return ftruncate(clone, size) == 0;
}

bool file_clone(int source, off_t size, int *clone)
{
    /* Writing past this limit raises a fatal signal. */
    struct rlimit max;
    if (getrlimit(RLIMIT_FSIZE, &max) != 0 || max.rlim_cur < (rlim_t)size)
        return false;
    const char *folders[] = {secure_getenv("TMPDIR"), "/var/tmp", "/tmp"};
    for (int i = folders[0] ? 0 : 1; i < COUNT_OF(folders); i++) {
        *clone = open(folders[i], O_RDWR | O_TMPFILE | O_EXCL | O_CLOEXEC, 0600);
        if (*clone < 0)
            continue;
        if (disk_is_suitable(*clone, size) && copy_contents(source, *clone, size))
            return true;
        close(*clone);
        *clone = -1;
    }
    return false;
}
