#include "tools/cli/files.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <search.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REWRITTEN "a file of the model was rewritten while it was being read"
#define WRITTEN "given for two things to write"

static bool is_same_inode(const struct stat *a, const struct stat *b)
{
    return S_ISREG(a->st_mode) && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Writes to `identity` a key of up to PATH_MAX bytes that is the same for every path to a file,
 * even if the file does not exist yet. */
static void write_file_key(char *identity, const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0) {
        (void)snprintf(identity, PATH_MAX, "%ju:%ju", (uintmax_t)status.st_dev,
                       (uintmax_t)status.st_ino);
        return;
    }
    if (errno != ENOENT || !*path) {
        (void)snprintf(identity, PATH_MAX, "%s", path);
        return;
    }
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%.*s", slash ? (int)(slash - path) + (slash == path) : 1,
                   slash ? path : ".");
    char target[PATH_MAX] = "";
    if (readlink(path, target, sizeof target - 1) > 0) {
        char followed[2 * PATH_MAX];
        (void)snprintf(followed, sizeof followed, "%s/%s", *target == '/' ? "" : folder, target);
        write_file_key(identity, followed);
        return;
    }
    write_file_key(identity, folder);
    size_t length = strlen(identity);
    if (*name && strcmp(name, ".") != 0)
        (void)snprintf(identity + length, PATH_MAX - length, "/%s", name);
}

/* The role of each file in the command, in a search tree since there may be thousands of inputs. */
typedef struct file_roles {
    void *tree;
    dg_status status; /* The first failure. */
} file_roles;

typedef struct file_role {
    const char *role;
    const char *identity;
} file_role;

static int compare_identities(const void *a, const void *b)
{
    return strcmp(((const file_role *)a)->identity, ((const file_role *)b)->identity);
}

/* Returns the role that the file already has. If it has none, records `role` unless that is NULL,
 * and returns NULL. */
static const char *claim(file_roles *all, const char *path, const char *role)
{
    struct stat status;
    if (all->status || !path || !*path ||
        (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)))
        return NULL;
    char identity[PATH_MAX];
    write_file_key(identity, path);
    const file_role *const *earlier = (const file_role *const *)tfind(
        &(file_role){role, identity}, &all->tree, compare_identities);
    if (earlier || !role)
        return earlier ? (*earlier)->role : NULL;
    size_t bytes = strlen(identity) + 1;
    file_role *added = malloc(sizeof *added + bytes);
    if (added)
        *added = (file_role){role, memcpy(added + 1, identity, bytes)};
    if (!added || !tsearch(added, &all->tree, compare_identities)) {
        free(added);
        all->status = dg_set_last_error(DG_ERROR_MEMORY, "out of memory");
    }
    return NULL;
}

static void claim_to_write(file_roles *all, const char *path, const char *role)
{
    const char *earlier = claim(all, path, role);
    if (earlier)
        all->status = refuse("%s is %s; write to another file", path, earlier);
}

static void claim_input(file_roles *all, const char *path)
{
    DIR *folder = opendir(path);
    if (!folder) {
        claim(all, path, "an input");
        return;
    }
    for (const struct dirent *file = readdir(folder); file; file = readdir(folder)) {
        char inside[2 * PATH_MAX];
        (void)snprintf(inside, sizeof inside, "%s/%s", path, file->d_name);
        if (fnmatch("*.npy", file->d_name, FNM_CASEFOLD) == 0 ||
            fnmatch("input_*.pb", file->d_name, 0) == 0)
            claim(all, inside, "an array of an input");
    }
    closedir(folder);
}

/* Saving replaces an output's directory entry, so two outputs can collide only by sharing a folder.
 * Their files are therefore checked, but given no role. */
static void claim_outputs(file_roles *all, const char *out, int call, int count)
{
    char path[2 * PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%d", out, call);
    claim_to_write(all, path, WRITTEN);
    for (int output = 0; output < count; output++) {
        (void)snprintf(path, sizeof path, "%s/%d/output_%d.npy", out, call, output);
        claim_to_write(all, path, NULL);
    }
}

dg_status expect_no_overwrite(const arguments *args, const dg_model *model)
{
    const dg_model_info *info = dg_model_get_info(model);
    file_roles all = {0};
    claim(&all, args->shapes, "the shapes file itself");
    for (int i = 0; i < args->inputs.count; i++)
        claim_input(&all, args->inputs.items[i]);
    for (int i = 0; i < args->ops.count; i++)
        claim(&all, args->ops.items[i], "a library of ops");

    /* Claimed before the model's files, since the library itself refuses to overwrite those. */
    if (args->command != COMMAND_INFO)
        claim_to_write(&all, getenv("DIMGUARD_RECORD"), WRITTEN);
    for (int call = 0; args->command == COMMAND_RUN && call < args->inputs.count; call++)
        claim_outputs(&all, args->out, call, info->output_count);

    claim(&all, args->model, "the model itself"); /* A PyTorch export lists no files. */
    for (int i = 0; i < info->file_count; i++) {
        const char *role = i == 0 ? "the model itself" : "the model's external data";
        claim(&all, info->files[i]->path, role);
    }
    claim_to_write(&all, args->out, WRITTEN);
    claim_to_write(&all, args->html, WRITTEN);
    claim_to_write(&all, args->save_shapes, WRITTEN);
    tdestroy(all.tree, free);
    return all.status;
}

static volatile sig_atomic_t reports_json;

/* Handles SIGBUS, which reading a mapped file raises once the file has been truncated. */
static void on_bus_error(int number)
{
    (void)number;
    static const char text[] = "error: " REWRITTEN "\n";
    static const char json[] = FIXED_ERROR_JSON("unreadable", REWRITTEN);
    (void)!(reports_json ? write(STDOUT_FILENO, json, sizeof json - 1)
                         : write(STDERR_FILENO, text, sizeof text - 1));
    _exit(3);
}

mapped_files mapped_files_begin(const arguments *args)
{
    reports_json = args->json;
    (void)signal(SIGBUS, on_bus_error);
    mapped_files files = {0};
    (void)stat(args->model, &files.main_file);
    return files;
}

dg_status mapped_files_note(mapped_files *files, const dg_model *model)
{
    const dg_model_info *info = dg_model_get_info(model);
    files->all_files = calloc((size_t)info->file_count, sizeof *files->all_files);
    if (!files->all_files)
        return dg_set_last_error(DG_ERROR_MEMORY, "out of memory");
    files->all_files[0] = files->main_file;
    for (int i = 1; i < info->file_count; i++)
        (void)stat(info->files[i]->path, &files->all_files[i]);
    return DG_OK;
}

dg_status mapped_files_end(mapped_files *files, const dg_model *model)
{
    const dg_model_info *info = dg_model_get_info(model);
    bool is_rewritten = false;
    for (int i = 0; files->all_files && i < info->file_count; i++) {
        const struct stat *before = &files->all_files[i];
        struct stat now;
        is_rewritten |= stat(info->files[i]->path, &now) == 0 && is_same_inode(before, &now) &&
                        (now.st_size != before->st_size ||
                         memcmp(&now.st_mtim, &before->st_mtim, sizeof now.st_mtim) != 0);
    }
    free(files->all_files);
    files->all_files = NULL;
    return is_rewritten ? dg_set_last_error(DG_ERROR_UNREADABLE, REWRITTEN) : DG_OK;
}
