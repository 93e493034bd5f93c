/* Copies a file to an anonymous temporary file, which no other process can change and which a
 * killed process does not leave behind. */
#ifndef DIMGUARD_BASE_FILE_CLONE_H
#define DIMGUARD_BASE_FILE_CLONE_H

#include <stdbool.h>
#include <sys/types.h>

/* Copies an open file of that size into TMPDIR, /var/tmp or /tmp, and sets `*clone` to the copy's
 * descriptor. False if that fails in all three. Pass `*clone` as -1, and close it afterwards, even
 * if this raises. */
bool file_clone(int source, off_t size, int *clone);

#endif
