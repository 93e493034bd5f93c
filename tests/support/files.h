/* Files that a test makes, which go when it ends. */
#ifndef DIMGUARD_TESTS_SUPPORT_FILES_H
#define DIMGUARD_TESTS_SUPPORT_FILES_H

#include <stddef.h>

/* A new empty folder, removed with all that it holds when scratch() is cleared. */
const char *temporary_folder(void);

/* The path of a new file with these bytes, in a folder of its own. */
const char *temporary_file(const char *name, const void *bytes, size_t size);

/* In scratch(). */
const char *file_contents(const char *path);

#endif
