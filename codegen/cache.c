#include "codegen/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/archive.h"
#include "base/build_id.h"
#include "base/error.h"
#include "base/log.h"
#include "base/vec.h"
#include "codegen/llvm/llvm.h"

#define DEFAULT_BYTES (256 << 20)
#define MAX_ENTRIES 2048 /* Limited because each store lists them all. */
#define KEY_DIGITS 32
#define SUFFIX ".code"
/* A temporary file this old was left by a process that has died. */
#define ABANDONED_SECONDS 3600

static const char *default_folder(void)
{
    const char *base = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    if (base && *base == '/')
        return arena_format(scratch(), "%s/dimguard", base);
    return home && *home ? arena_format(scratch(), "%s/.cache/dimguard", home) : NULL;
}

/* The host process may change its working directory later. */
static const char *absolute(arena *owner, const char *path)
{
    char *here = ARENA_ARRAY(scratch(), char, PATH_MAX);
    return *path != '/' && getcwd(here, PATH_MAX) ? arena_format(owner, "%s/%s", here, path)
                                                  : arena_strdup(owner, path);
}

code_cache *code_cache_new(arena *owner, const char *folder, int64_t max_bytes)
{
    folder = folder ? folder : default_folder();
    if (!folder)
        return NULL;
    digest builds[] = {build_id_of((any_function)code_cache_new), llvm_build_id()};
    code_cache cache = {absolute(owner, folder), max_bytes ? max_bytes : DEFAULT_BYTES,
                        .build = hash_of(builds, sizeof builds)};
    return ARENA_COPY(owner, code_cache, &cache, 1);
}

static digest key_of(const code_cache *cache, digest source)
{
    digest parts[] = {cache->build, cache->variant, source};
    return hash_of(parts, sizeof parts);
}

static const char *path_of(const code_cache *cache, digest key)
{
    return arena_format(scratch(), "%s/%016" PRIx64 "%016" PRIx64 SUFFIX, cache->folder, key.high,
                        key.low);
}

/* An entry contains its own key, so that a renamed file is not taken for another entry. */
static void serialize_entry(archive *io, digest key, const file_bytes **items, int count)
{
    digest stored = key;
    int stored_count = count;
    ARCHIVE_NUMBER(io, stored.high);
    ARCHIVE_NUMBER(io, stored.low);
    file_bytes *objects = ARCHIVE_ARRAY(io, file_bytes, *items, stored_count);
    archive_expect(io, stored.high == key.high && stored.low == key.low && stored_count == count);
    for (int i = 0; i < count; i++)
        archive_blob(io, (const void **)&objects[i].data, &objects[i].size);
}

static const file_bytes *read_entry(arena *owner, const code_cache *cache, digest key, int count)
{
    CATCH(frame) {
        log_line(LOG_CACHE, "miss: %s", dg_last_error()->message);
        return NULL;
    }
    const char *path = path_of(cache, key);
    const file_bytes *objects = NULL;
    serialize_entry(archive_for_reading(owner, file_read_private(owner, path), path), key, &objects,
                    count);
    (void)utimensat(AT_FDCWD, path, NULL, AT_SYMLINK_NOFOLLOW);
    log_line(LOG_CACHE, "hit: %s", path);
    return objects;
}

const file_bytes *code_cache_find(code_cache *cache, digest source, int count)
{
    const file_bytes *objects = read_entry(scratch(), cache, key_of(cache, source), count);
    cache->misses += !objects;
    return objects;
}

typedef struct listed_entry {
    const char *name;
    struct timespec used;
    int64_t bytes;
} listed_entry;

typedef VEC(listed_entry) entry_vec;

static int newest_first(const void *a, const void *b)
{
    struct timespec first = ((const listed_entry *)a)->used;
    struct timespec second = ((const listed_entry *)b)->used;
    if (first.tv_sec != second.tv_sec)
        return first.tv_sec > second.tv_sec ? -1 : 1;
    return (first.tv_nsec < second.tv_nsec) - (first.tv_nsec > second.tv_nsec);
}

/* Lists the cache's entries, ignoring other files in the folder. Also removes the temporary files
 * that killed processes have left. */
static entry_vec list_entries(DIR *folder, int descriptor)
{
    entry_vec entries = {0};
    for (const struct dirent *file = readdir(folder); file; file = readdir(folder)) {
        const char *name = file->d_name;
        struct stat status;
        if (fstatat(descriptor, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            status.st_uid != geteuid())
            continue;
        if (strspn(name, "0123456789abcdef") == KEY_DIGITS && !strcmp(name + KEY_DIGITS, SUFFIX))
            VEC_PUSH(scratch(), &entries,
                     (listed_entry){arena_strdup(scratch(), name), status.st_mtim, status.st_size});
        if (strncmp(name, FILE_DRAFT_PREFIX, strlen(FILE_DRAFT_PREFIX)) == 0 &&
            time(NULL) - status.st_mtime > ABANDONED_SECONDS)
            (void)unlinkat(descriptor, name, 0);
    }
    return entries;
}

static void close_folder(void *folder)
{
    closedir(folder);
}

static void evict_to_cap(const code_cache *cache)
{
    DIR *folder = opendir(cache->folder);
    if (!folder)
        return;
    arena_defer(scratch(), close_folder, folder);
    int descriptor = dirfd(folder);
    ENSURE(descriptor >= 0);
    entry_vec entries = list_entries(folder, descriptor);
    if (entries.count > 1)
        qsort(entries.items, (size_t)entries.count, sizeof *entries.items, newest_first);
    int64_t kept = 0;
    for (int i = 0; i < entries.count; i++) {
        if (i < MAX_ENTRIES && entries.items[i].bytes <= cache->max_bytes - kept)
            kept += entries.items[i].bytes;
        else
            (void)unlinkat(descriptor, entries.items[i].name, 0);
    }
}

void code_cache_store(const code_cache *cache, digest source, const file_bytes *objects, int count)
{
    CATCH(frame) {
        log_line(LOG_CACHE, "not stored: %s", dg_last_error()->message);
        return;
    }
    digest key = key_of(cache, source);
    archive *io = archive_for_writing(scratch());
    serialize_entry(io, key, &objects, count);
    archive_save_as(io, path_of(cache, key), FILE_PRIVATE);
    evict_to_cap(cache);
}
