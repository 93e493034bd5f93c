/* Whole files. */
#ifndef DIMGUARD_BASE_FILE_H
#define DIMGUARD_BASE_FILE_H

#include <stdbool.h>

#include "base/arena.h"

typedef struct file_bytes {
    const unsigned char *data;
    size_t size;
} file_bytes;

/* How much of what is left one system call moves. It takes a few milliseconds. */
#define FILE_STEP(bytes) ((size_t)(bytes) < (16 << 20) ? (size_t)(bytes) : (16 << 20))

/* These give a file's bytes until the arena is cleared, and raise DG_ERROR_UNREADABLE. A pipe is
 * read to its end. */

/* A copy in memory, aligned to MEMORY_ALIGNMENT. */
file_bytes file_read(arena *owner, const char *path);

/* A copy that file_page_out can take out of memory: a large one is a mapped file without a name, if
 * a disk has room for it. The earlier files of the same model count towards being large. */
file_bytes file_snapshot(arena *owner, const char *path, size_t earlier_bytes);

/* The file itself, so the bytes change or vanish if it is rewritten in place. */
file_bytes file_map(arena *owner, const char *path);

/* If the part lies in a file that the arena or a child of it has mapped, its pages stop counting as
 * the process's memory until they are read again. Any other memory is left alone. */
void file_page_out(const arena *owner, file_bytes part);

/* A copy, of a file that nobody but this user could have written. Raises DG_ERROR_UNREADABLE. */
file_bytes file_read_private(arena *owner, const char *path);

/* False too for what is not a regular file, since a pipe can be read only once. */
bool file_starts_with(const char *path, const char *prefix);

/* These raise DG_ERROR_UNWRITABLE. */

/* Makes the folder and any that are missing above it. */
void file_make_folders(const char *path);

/* Writes the parts in order. A reader sees the old file or the whole new one, never a piece. Links
 * are followed. A pipe or a device, such as /dev/stdout, is written through rather than replaced.
 * A file that a loaded model was read from is refused. */
void file_write(const char *path, const file_bytes *parts, int count);

typedef enum file_manner {
    FILE_ORDINARY,
    FILE_DURABLE, /* An artifact: it is on the disk before it replaces the old one. */
    FILE_PRIVATE, /* Only the user's, like the folders that are made for it. No link is followed. */
} file_manner;

void file_write_as(const char *path, const file_bytes *parts, int count, file_manner manner);

/* Starts the name of a file that is being written. */
#define FILE_DRAFT_PREFIX ".dimguard-draft-"

/* Writes FOLDER/NAME, making the folder if it is missing. */
void file_write_text(const char *folder, const char *name, const char *contents);

#endif
