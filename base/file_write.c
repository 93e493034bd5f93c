/* Atomic file writes: neither a killed process nor a full disk leaves a partial file. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/model_files.h"

#define MAX_LINKS 40

static void make_folders(const char *path, mode_t mode)
{
    char *prefix = arena_format(scratch(), "%s/", path);
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        struct stat status;
        int failure = mkdir(prefix, mode) == 0 ? 0 : errno;
        if (failure && !(stat(prefix, &status) == 0 && S_ISDIR(status.st_mode)))
            raise_at(NULL, DG_ERROR_UNWRITABLE, "cannot make the folder %s: %s", prefix,
                     strerror(failure == EEXIST ? ENOTDIR : failure));
        *slash = '/';
    }
}

void file_make_folders(const char *path)
{
    make_folders(path, 0777);
}

/* The folder part of the path: empty, or ending in a slash. */
static const char *folder_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return arena_strndup(scratch(), path, slash ? (size_t)(slash + 1 - path) : 0);
}

/* The path with symbolic links resolved, whether or not a file is there. NULL for what cannot be
 * replaced by a rename: a pipe, a device, or an open descriptor such as /dev/stdout. */
static const char *replaceable_path(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return NULL;
    char *target = ARENA_ARRAY(scratch(), char, PATH_MAX);
    for (int links = 0; links < MAX_LINKS; links++) {
        ssize_t length = readlink(path, target, PATH_MAX);
        if (length < 0)
            return path;
        if (strncmp(path, "/proc/", strlen("/proc/")) == 0 ||
            strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0)
            return NULL;
        path = arena_format(scratch(), "%s%.*s", *target == '/' ? "" : folder_of(path), (int)length,
                            target);
    }
    return NULL;
}

/* The functions below return 0, or the errno of the call that failed. */

static int write_each(int descriptor, const file_bytes *parts, int count)
{
    for (int i = 0; i < count; i++) {
        for (size_t done = 0; done < parts[i].size;) {
            ssize_t wrote = write(descriptor, parts[i].data + done, parts[i].size - done);
            if (wrote >= 0)
                done += (size_t)wrote;
            else if (errno != EINTR)
                return errno;
        }
    }
    return 0;
}

/* Writing to a closed pipe, or past the file size limit, also raises a signal that is fatal by
 * default. */
static int write_parts(int descriptor, const file_bytes *parts, int count)
{
    sigset_t fatal;
    sigset_t before;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);
    int failure = write_each(descriptor, parts, count);
    if (failure == EPIPE || failure == EFBIG)
        (void)sigtimedwait(&fatal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

static int close_after(int descriptor, int failure)
{
    return close(descriptor) == 0 || failure ? failure : errno;
}

static int write_through(const char *path, const file_bytes *parts, int count)
{
    int descriptor = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    return descriptor < 0 ? errno : close_after(descriptor, write_parts(descriptor, parts, count));
}

/* A temporary file, which is renamed over the target once it is complete. */
typedef struct draft {
    const char *folder;
    const char *name;
    mode_t mode;
    int descriptor;
    bool is_named;
} draft;

/* Where the system allows, the temporary file is anonymous until it is complete, so a killed
 * process leaves nothing. */
static int draft_open(draft *file)
{
    if (access("/proc/self/fd", X_OK) == 0)
        file->descriptor = open(file->folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, file->mode);
    if (file->descriptor < 0) {
        file->descriptor = open(file->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file->mode);
        file->is_named = file->descriptor >= 0;
    }
    return file->descriptor < 0 ? errno : 0;
}

/* Gives an anonymous draft its temporary name. */
static int draft_link(draft *file)
{
    char descriptor_path[sizeof "/proc/self/fd/2147483647"];
    (void)snprintf(descriptor_path, sizeof descriptor_path, "/proc/self/fd/%d", file->descriptor);
    file->is_named = file->is_named || linkat(AT_FDCWD, descriptor_path, AT_FDCWD, file->name,
                                              AT_SYMLINK_FOLLOW) == 0;
    return file->is_named ? 0 : errno;
}

/* The name includes the time, since processes in different containers can share a process id. */
static const char *draft_path(const char *folder)
{
    static atomic_uint serial;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return arena_format(scratch(), "%s" FILE_DRAFT_PREFIX "%x-%lx-%x", folder, (unsigned)getpid(),
                        (unsigned long)now.tv_nsec, serial++);
}

static int replace(const char *path, const file_bytes *parts, int count, file_write_mode write_mode)
{
    const char *folder = folder_of(path);
    draft file = {*folder ? folder : ".", draft_path(folder),
                  write_mode == FILE_PRIVATE ? 0600 : 0666, .descriptor = -1};
    int failure = draft_open(&file);
    if (failure)
        return failure;
    struct stat old;
    if (write_mode != FILE_PRIVATE && stat(path, &old) == 0)
        (void)fchmod(file.descriptor, old.st_mode & 0777);
    failure = write_parts(file.descriptor, parts, count);
    if (!failure && write_mode == FILE_DURABLE && fdatasync(file.descriptor) != 0 &&
        errno != EINVAL)
        failure = errno;
    failure = close_after(file.descriptor, failure ? failure : draft_link(&file));
    if (!failure && rename(file.name, path) != 0)
        failure = errno;
    if (failure && file.is_named)
        unlink(file.name);
    return failure;
}

void file_write_as(const char *path, const file_bytes *parts, int count, file_write_mode write_mode)
{
    model_files_expect_not_loaded(path, write_mode == FILE_DURABLE);
    if (write_mode == FILE_PRIVATE && *folder_of(path))
        make_folders(folder_of(path), 0700);
    const char *target = write_mode == FILE_PRIVATE ? path : replaceable_path(path);
    int failure =
        target ? replace(target, parts, count, write_mode) : write_through(path, parts, count);
    if (failure)
        raise_at(NULL, DG_ERROR_UNWRITABLE, "cannot write %s: %s", path, strerror(failure));
}

void file_write(const char *path, const file_bytes *parts, int count)
{
    file_write_as(path, parts, count, FILE_ORDINARY);
}

void file_write_text(const char *folder, const char *name, const char *contents)
{
    file_make_folders(folder);
    file_bytes part = {(const unsigned char *)contents, strlen(contents)};
    file_write(arena_format(scratch(), "%s/%s", folder, name), &part, 1);
}
