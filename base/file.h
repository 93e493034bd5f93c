/* Reading, mapping and atomically writing whole files. */
#ifndef DIMGUARD_BASE_FILE_H
#define DIMGUARD_BASE_FILE_H

#include <stdbool.h>

#include "base/arena.h"

typedef struct file_bytes {
    const unsigned char *data;
    size_t size;
} file_bytes;

/* Caps the bytes that one system call transfers, so that it takes only a few milliseconds. */
#define FILE_IO_CHUNK(bytes) ((size_t)(bytes) < (16 << 20) ? (size_t)(bytes) : (16 << 20))

/* These give a file's bytes until the arena is cleared, and raise DG_ERROR_UNREADABLE. A pipe is
 * read to its end. */

/* A copy in memory, aligned to MEMORY_ALIGNMENT. */
file_bytes file_read(arena *owner, const char *path);

/* A private copy that file_page_out can evict. A large one is a mapped anonymous temporary file, if
 * a disk has room. `earlier_bytes`, the size of the model's earlier files, counts towards being
 * large. */
file_bytes file_snapshot(arena *owner, const char *path, size_t earlier_bytes);

/* A mapping of the file itself, so the bytes change or vanish if it is rewritten in place. */
file_bytes file_map(arena *owner, const char *path);

/* If the range lies in a file that the arena or a child of it has mapped, evicts its pages from the
 * process's resident memory until they are read again. Other memory is left alone. */
void file_page_out(const arena *owner, file_bytes part);

/* As file_read, but not aligned, and it raises DG_ERROR_UNREADABLE if another user could have
 * written the file. */
file_bytes file_read_private(arena *owner, const char *path);

/* Always false for anything but a regular file, since a pipe can be read only once. */
bool file_starts_with(const char *path, const char *prefix);

/* These raise DG_ERROR_UNWRITABLE. */

/* Makes the folder and any that are missing above it. */
void file_make_folders(const char *path);

/* Writes the parts in order. A reader sees the old file or the whole new one, never a piece. Links
 * are followed. A pipe or a device, such as /dev/stdout, is written through rather than replaced.
 * A file that a loaded model was read from is refused. */
void file_write(const char *path, const file_bytes *parts, int count);

typedef enum file_write_mode {
    FILE_ORDINARY,
    FILE_DURABLE, /* Synced to disk before it replaces the old file. For artifacts. */
    FILE_PRIVATE, /* The file and any new folders are owner-only. Links are not followed. */
} file_write_mode;

void file_write_as(const char *path, const file_bytes *parts, int count,
                   file_write_mode write_mode);

/* The name prefix of a temporary file that is still being written. */
#define FILE_DRAFT_PREFIX ".dimguard-draft-"

/* Writes FOLDER/NAME, making the folder if it is missing. */
void file_write_text(const char *folder, const char *name, const char *contents);

#endif
