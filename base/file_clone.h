/* Copies a file to an anonymous temporary file, which no other process can change and which a
 * killed process does not leave behind. */
#ifndef DIMGUARD_BASE_FILE_CLONE_H
#define DIMGUARD_BASE_FILE_CLONE_H

#include <stdbool.h>
#include <sys/types.h>

/* Copies an open file of that size to a disk: that of TMPDIR, /var/tmp or /tmp. False if none of
 * them takes it. `*clone` starts as -1, and the caller closes it, also after a raise. */
bool file_clone(int source, off_t size, int *clone);

#endif
