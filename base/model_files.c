#include "base/model_files.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"

typedef struct identity {
    struct stat status;
    const char *real_path; /* NULL unless it is a regular file. */
} identity;

typedef struct loaded_file {
    dg_model_file info; /* First, so that a pointer to it can be cast back. */
    identity id;
    const arena *bytes_arena;
    bool is_artifact;
    struct loaded_file *next;
    struct loaded_file **link; /* The pointer to this entry, for unlinking. */
} loaded_file;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static loaded_file *loaded;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

/* Registered early, so that a fork takes this lock last. The fork must first wait for compiles,
 * which need the lock to write files. */
__attribute__((constructor)) static void register_fork_handlers(void)
{
    (void)pthread_atfork(lock, unlock, unlock);
}

static identity identify(arena *owner, const char *path)
{
    identity found = {0};
    char real[PATH_MAX];
    if (stat(path, &found.status) == 0 && S_ISREG(found.status.st_mode))
        found.real_path = arena_strdup(owner, realpath(path, real) ? real : path);
    return found;
}

/* Matches by path, or by inode after a move or a hard link. A new file may reuse a deleted file's
 * inode, so the sizes and modification times must match too. */
static bool is_same(const identity *a, const identity *b)
{
    if (!a->real_path || !b->real_path)
        return false;
    return strcmp(a->real_path, b->real_path) == 0 ||
           (a->status.st_dev == b->status.st_dev && a->status.st_ino == b->status.st_ino &&
            a->status.st_size == b->status.st_size &&
            memcmp(&a->status.st_mtim, &b->status.st_mtim, sizeof a->status.st_mtim) == 0);
}

static void unregister_file(void *resource)
{
    loaded_file *removed = resource;
    lock();
    *removed->link = removed->next;
    if (removed->next)
        removed->next->link = removed->link;
    unlock();
}

static void register_file(arena *owner, loaded_file *file)
{
    lock();
    file->next = loaded;
    file->link = &loaded;
    if (file->next)
        file->next->link = &file->next;
    loaded = file;
    unlock();
    arena_defer(owner, unregister_file, file);
}

/* Unless files are shared, an artifact is copied to memory, since kernels read its weights in
 * place. An ONNX file gets a snapshot that can be paged out, since after packing only a later
 * compile reads most of its weights. */
file_bytes model_files_read(model_files *files, arena *bytes_arena, const char *path)
{
    file_bytes bytes = files->are_shared    ? file_map(bytes_arena, path)
                       : files->is_artifact ? file_read(bytes_arena, path)
                                            : file_snapshot(bytes_arena, path, files->bytes);
    files->bytes += bytes.size;
    loaded_file *file = ARENA_NEW(files->owner, loaded_file);
    file->info = (dg_model_file){arena_strdup(files->owner, path), bytes.data, bytes.size};
    file->id = identify(files->owner, path);
    file->bytes_arena = bytes_arena;
    file->is_artifact = files->is_artifact;
    VEC_PUSH(files->owner, &files->list, &file->info);
    register_file(files->owner, file);
    return bytes;
}

digest model_files_digest(const dg_model_info *model)
{
    digest hashes[2] = {0};
    for (int i = 0; i < model->file_count; i++) {
        const loaded_file *file = (const loaded_file *)model->files[i];
        file_bytes bytes = {file->info.data, file->info.bytes};
        hashes[1] = hash_parts(&bytes, 1);
        hashes[0] = hash_of(hashes, sizeof hashes);
        file_page_out(file->bytes_arena, bytes);
    }
    return hashes[0];
}

_Noreturn static void refuse(const char *path)
{
    raise_at(NULL, DG_ERROR_UNWRITABLE,
             "cannot write %s: a loaded model was read from it; write to another file", path);
}

void model_files_expect_not_loaded(const char *path, bool writes_artifact)
{
    identity target = identify(scratch(), path);
    lock();
    const loaded_file *file = loaded;
    while (file && !(is_same(&file->id, &target) && !(writes_artifact && file->is_artifact)))
        file = file->next;
    unlock();
    if (file)
        refuse(path);
}

void model_files_expect_not_own(const dg_model_info *model, const char *path)
{
    identity target = identify(scratch(), path);
    for (int i = 0; i < model->file_count; i++)
        if (is_same(&((const loaded_file *)model->files[i])->id, &target))
            refuse(path);
}
