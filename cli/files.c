#include "cli/files.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REWRITTEN "a file of the model was rewritten while it was being read"

static bool is_same_inode(const struct stat *a, const struct stat *b)
{
    return S_ISREG(a->st_mode) && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_same_file(const char *path, const char *other)
{
    struct stat a;
    struct stat b;
    if (!path || !other)
        return false;
    if (stat(path, &a) != 0)
        return strcmp(path, other) == 0;
    return stat(other, &b) == 0 && is_same_inode(&a, &b);
}

static bool is_among(const char *path, words list)
{
    for (int i = 0; i < list.count; i++)
        if (is_same_file(path, list.items[i]))
            return true;
    return false;
}

/* NULL if the command does not read it. */
static const char *role_of(const char *path, const arguments *given, const dg_model_info *model)
{
    for (int i = 0; i < model->file_count; i++)
        if (is_same_file(path, model->files[i]->path))
            return i == 0 ? "the model itself" : "the model's external data";
    if (is_same_file(path, given->shapes))
        return "the shapes file itself";
    if (is_among(path, given->inputs))
        return "an input";
    return is_among(path, given->ops) ? "a library of ops" : NULL;
}

dg_status expect_nothing_lost(const arguments *given, const dg_model *model)
{
    const char *written[] = {given->out, given->html, given->save_shapes};
    for (size_t i = 0; i < sizeof written / sizeof *written; i++) {
        const char *role = role_of(written[i], given, dg_model_get_info(model));
        if (!role && is_among(written[i], (words){written, (int)i}))
            role = "given for two things to write";
        if (role)
            return refuse("%s is %s; write to another file", written[i], role);
    }
    return DG_OK;
}

static volatile sig_atomic_t answers_in_json;

/* What reading a mapping does once the file has been cut. */
static void on_bus_error(int number)
{
    (void)number;
    static const char text[] = "error: " REWRITTEN "\n";
    static const char json[] =
        "{\"error\": {\"kind\": \"unreadable\", \"message\": \"" REWRITTEN "\", "
        "\"where\": null, \"counterexample\": null, \"fix\": null, \"input\": null}}\n";
    (void)!(answers_in_json ? write(STDOUT_FILENO, json, sizeof json - 1)
                            : write(STDERR_FILENO, text, sizeof text - 1));
    _exit(3);
}

mapped_files mapped_files_begin(const arguments *given)
{
    answers_in_json = given->json;
    (void)signal(SIGBUS, on_bus_error);
    mapped_files files = {0};
    (void)stat(given->model, &files.first);
    return files;
}

dg_status mapped_files_note(mapped_files *files, const dg_model *model)
{
    const dg_model_info *info = dg_model_get_info(model);
    files->each = calloc((size_t)info->file_count, sizeof *files->each);
    if (!files->each)
        return dg_set_last_error(DG_ERROR_MEMORY, "out of memory");
    files->each[0] = files->first;
    for (int i = 1; i < info->file_count; i++)
        (void)stat(info->files[i]->path, &files->each[i]);
    return DG_OK;
}

dg_status mapped_files_end(mapped_files *files, const dg_model *model)
{
    const dg_model_info *info = dg_model_get_info(model);
    bool is_rewritten = false;
    for (int i = 0; files->each && i < info->file_count; i++) {
        const struct stat *before = &files->each[i];
        struct stat now;
        is_rewritten |= stat(info->files[i]->path, &now) == 0 && is_same_inode(before, &now) &&
                        (now.st_size != before->st_size ||
                         memcmp(&now.st_mtim, &before->st_mtim, sizeof now.st_mtim) != 0);
    }
    free(files->each);
    files->each = NULL;
    return is_rewritten ? dg_set_last_error(DG_ERROR_UNREADABLE, REWRITTEN) : DG_OK;
}
