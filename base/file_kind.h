/* Recognises common file formats, so that an error can say what a wrong file really is. */
#ifndef DIMGUARD_BASE_FILE_KIND_H
#define DIMGUARD_BASE_FILE_KIND_H

#include "base/file.h"

/* Raises DG_ERROR_UNREADABLE if Git LFS has left a pointer in the file's place. */
void file_expect_no_lfs_pointer(file_bytes contents, const char *path);

/* For a file that failed to parse. `wanted` names the expected format, such as "an artifact".
 * Raises as above for a Git LFS pointer, and DG_ERROR_UNSUPPORTED for any other recognised format.
 * Otherwise returns, with the latest error unchanged. */
void file_expect_no_other_kind(file_bytes contents, const char *path, const char *wanted);

#endif
