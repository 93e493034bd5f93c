#include "base/file_kind.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"
#include "base/memory.h"

#define HEAD_BYTES 4096

#define EXPORT "; export the model to ONNX"
#define WEIGHTS_ALONE ", which holds weights and no graph" EXPORT
#define CONVERT "; onnx.save(onnx.load(PATH), \"model.onnx\") converts it"

typedef struct kind {
    const char *name;
    const char *advice; /* Shown when a model was expected. */
} kind;

#define MAGIC(offset, bytes) offset, bytes, sizeof(bytes) - 1

/* The first match wins. */
static const struct {
    size_t offset;
    const char *magic;
    size_t length;
    const char *also_contains; /* A string that the file's head must also contain, or NULL. */
    kind format;
} binary_kinds[] = {
    {MAGIC(0, "DIMGUARD"), NULL, {"a dimguard artifact", ""}},
    {MAGIC(0, "GGUF"), NULL, {"a GGUF file", WEIGHTS_ALONE}},
    {MAGIC(4, "\0\0\0\0{"), NULL, {"a safetensors file", WEIGHTS_ALONE}},
    {MAGIC(0, "PK\3\4"), ".pkl", {"a PyTorch pickle", EXPORT}},
    {MAGIC(0, "PK\3\4"), "/data/", {"a PyTorch archive", EXPORT}},
    {MAGIC(0, "PK\3\4"), ".npy", {"a NumPy .npz file", ""}},
    {MAGIC(0, "PK\3\4"), NULL, {"a zip archive", "; unpack it"}},
    {MAGIC(0, "\x80\2\x8a\x0a\x6c\xfc\x9c\x46"), NULL, {"a PyTorch pickle", EXPORT}},
    {MAGIC(0, "\x80\2"), NULL, {"a Python pickle", EXPORT}},
    {MAGIC(0, "\x80\3"), NULL, {"a Python pickle", EXPORT}},
    {MAGIC(0, "\x80\4"), NULL, {"a Python pickle", EXPORT}},
    {MAGIC(0, "\x80\5"), NULL, {"a Python pickle", EXPORT}},
    {MAGIC(0, "\x93NUMPY"), NULL, {"a NumPy .npy file", ""}},
    {MAGIC(0, "\x89HDF"), NULL, {"an HDF5 file", EXPORT}},
    {MAGIC(0, "\x1f\x8b\x08"), NULL, {"a gzip file", "; unpack it"}},
    {MAGIC(4, "TFL3"), NULL, {"a TensorFlow Lite model", EXPORT}},
    {MAGIC(4, "ORTM"), NULL, {"a model in ONNX Runtime's .ort format", "; use its .onnx file"}},
};

static bool has_at(file_bytes head, size_t offset, const char *magic, size_t length)
{
    return head.size >= offset + length && memcmp(head.data + offset, magic, length) == 0;
}

static bool contains(file_bytes head, const char *word)
{
    return memmem(head.data, head.size, word, strlen(word)) != NULL;
}

static kind text_kind(file_bytes head)
{
    for (size_t i = 0; i < head.size; i++)
        if (head.data[i] < ' ' && !isspace(head.data[i]))
            return (kind){0};
    const char *start = arena_strndup(scratch(), (const char *)head.data, head.size);
    start += strspn(start, "\xef\xbb\xbf \t\r\n");
    bool has_version = strstr(start, "ir_version") || strstr(start, "irVersion");
    if (*start == '{')
        return has_version ? (kind){"an ONNX model as JSON text", CONVERT}
                           : (kind){"a JSON file", ""};
    if (strcasestr(start, "<!doctype html") || strcasestr(start, "<html"))
        return (kind){"a web page", "; download the file itself"};
    if (strncmp(start, "<?xml", strlen("<?xml")) == 0)
        return (kind){"an XML file", ""};
    if (*start != '<' && has_version && !strstr(start, "=>"))
        return (kind){"an ONNX model in protobuf's text format (.textproto)", CONVERT};
    if (has_version || (strstr(start, "=>") && strchr(start, '{')))
        return (kind){"an ONNX model in its text syntax (.onnxtxt)", CONVERT};
    return (kind){0};
}

static kind kind_of(file_bytes head)
{
    for (int i = 0; i < COUNT_OF(binary_kinds); i++)
        if (has_at(head, binary_kinds[i].offset, binary_kinds[i].magic, binary_kinds[i].length) &&
            (!binary_kinds[i].also_contains || contains(head, binary_kinds[i].also_contains)))
            return binary_kinds[i].format;
    return text_kind(head);
}

void file_expect_no_lfs_pointer(file_bytes contents, const char *path)
{
    /* Test the size first, so that no page of a large file of weights is read. */
    if (contents.size < HEAD_BYTES && has_at(contents, MAGIC(0, "version https://git-lfs")))
        raise_at(NULL, DG_ERROR_UNREADABLE,
                 "%s is a Git LFS pointer, and not the file itself; `git lfs pull` fetches that",
                 path);
}

void file_expect_no_other_kind(file_bytes contents, const char *path, const char *wanted)
{
    file_expect_no_lfs_pointer(contents, path);
    kind found = kind_of(
        (file_bytes){contents.data, contents.size < HEAD_BYTES ? contents.size : HEAD_BYTES});
    if (found.name)
        raise_at(NULL, DG_ERROR_UNSUPPORTED, "%s is not %s but %s%s", path, wanted, found.name,
                 strstr(wanted, "model") ? found.advice : "");
}
