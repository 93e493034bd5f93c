/* Recognises common file formats, so that an error can say what a wrong file really is. */
#ifndef DIMGUARD_BASE_FILE_KIND_H
#define DIMGUARD_BASE_FILE_KIND_H

#include "base/file.h"

/* Raises DG_ERROR_UNREADABLE if Git LFS has left a pointer in the file's place. */
void file_expect_no_pointer(file_bytes contents, const char *path);

/* For a file that failed to parse as what is `wanted`, such as "an artifact". If its format is
 * recognised, raises DG_ERROR_UNSUPPORTED, or as above. Otherwise returns, with the latest error
 * unchanged. */
void file_expect_no_other_kind(file_bytes contents, const char *path, const char *wanted);

#endif
