/* Names the kinds of file that people give in place of the one that is wanted. */
#ifndef DIMGUARD_BASE_FILE_KIND_H
#define DIMGUARD_BASE_FILE_KIND_H

#include "base/file.h"

/* Raises DG_ERROR_UNREADABLE if Git LFS has left a pointer in the file's place. */
void file_expect_no_pointer(file_bytes contents, const char *path);

/* For a file that has turned out not to be what is `wanted`, such as "an artifact". Raises
 * DG_ERROR_UNSUPPORTED, or as above, if it is of a known kind. Otherwise it returns, and the latest
 * error is as it was. */
void file_expect_no_other_kind(file_bytes contents, const char *path, const char *wanted);

#endif
