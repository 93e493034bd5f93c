/* A kill or a full disk at any point of a write leaves the old file or the new one. Every file that
 * the library replaces goes through file_write_as. */
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/support/files.h"
#include "tests/support/testing.h"

/* The linker sends the calls by which a file changes here. The one with this number goes wrong. */
static int calls_until_fault = -1;
static bool fault_kills;

static bool goes_wrong(void)
{
    calls_until_fault--;
    if (calls_until_fault != -1)
        return false;
    if (fault_kills)
        (void)raise(SIGKILL);
    errno = ENOSPC;
    return true;
}

/* A few bytes at a time, so that a fault can come in the middle. */
WRAPPED(ssize_t, write, int descriptor, const void *data, size_t bytes)
{
    return goes_wrong() ? -1 : real_write(descriptor, data, bytes < 2 ? bytes : 2);
}

WRAPPED(int, fdatasync, int descriptor)
{
    return goes_wrong() ? -1 : real_fdatasync(descriptor);
}

WRAPPED(int, linkat, int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    return goes_wrong() ? -1 : real_linkat(from_folder, from, to_folder, to, flags);
}

WRAPPED(int, rename, const char *from, const char *to)
{
    return goes_wrong() ? -1 : real_rename(from, to);
}

static dg_status write_new(const char *path, file_write_mode manner)
{
    CATCH(frame)
        return error_status();
    file_bytes parts[] = {{(const unsigned char *)"new ", 4}, {(const unsigned char *)"one", 3}};
    file_write_as(path, parts, COUNT_OF(parts), manner);
    return DG_OK;
}

static int files_beside(const char *path)
{
    DIR *folder = opendir(arena_strndup(scratch(), path, (size_t)(strrchr(path, '/') - path)));
    int count = 0;
    while (folder && readdir(folder))
        count++;
    assert_true(folder && closedir(folder) == 0);
    return count - 3;
}

static const char *link_to(const char *path)
{
    const char *link = arena_format(scratch(), "%s/link", temporary_folder());
    assert_int_equal(symlink(path, link), 0);
    return link;
}

TEST(a_full_disk_leaves_the_old_file_and_nothing_else)
{
    for (file_write_mode manner = FILE_ORDINARY; manner <= FILE_PRIVATE; manner++) {
        const char *path = temporary_file("file", "old", 3);
        int fault = 0;
        for (; calls_until_fault = fault, write_new(path, manner) != DG_OK; fault++) {
            assert_contains(dg_last_error()->message, strerror(ENOSPC));
            assert_string_equal(file_contents(path), "old");
            assert_int_equal(files_beside(path), 0);
        }
        calls_until_fault = -1;
        assert_in_range(fault, 5, 7);
        assert_string_equal(file_contents(path), "new one");
    }
}

static bool is_killed_writing(const char *path, int fault)
{
    pid_t child = fork();
    if (child == 0) {
        calls_until_fault = fault;
        fault_kills = true;
        _exit((int)write_new(path, FILE_DURABLE));
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status);
}

TEST(a_kill_leaves_the_old_file_even_behind_a_link)
{
    const char *path = temporary_file("file", "old", 3);
    const char *link = link_to(path);
    int fault = 0;
    for (; is_killed_writing(link, fault); fault++)
        assert_string_equal(file_contents(path), "old");
    assert_in_range(fault, 6, 7);
    assert_string_equal(file_contents(path), "new one");
    struct stat status;
    assert_true(lstat(link, &status) == 0 && S_ISLNK(status.st_mode));
}

TEST(a_replaced_file_keeps_its_mode_and_its_readers_keep_their_bytes)
{
    const char *path = temporary_file("file", "old", 3);
    assert_int_equal(chmod(path, 0640), 0);
    file_bytes mapped = file_map(scratch(), path);
    assert_ok(write_new(link_to(path), FILE_DURABLE));
    assert_memory_equal(mapped.data, "old", 3);
    struct stat status;
    assert_true(stat(path, &status) == 0 && (status.st_mode & 0777) == 0640);
}

TEST(a_size_limit_is_an_error_and_not_a_signal)
{
    const char *path = temporary_file("file", "old", 3);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){5, before.rlim_max});
    dg_status status = write_new(path, FILE_ORDINARY);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_status(status, DG_ERROR_UNWRITABLE);
    assert_string_equal(file_contents(path), "old");
}

static void *close_after_a_byte(void *descriptor)
{
    char first = 0;
    bool has_read = read(*(int *)descriptor, &first, 1) == 1;
    close(*(int *)descriptor);
    return has_read ? descriptor : NULL;
}

TEST(a_reader_that_leaves_is_an_error_and_not_a_signal)
{
    enum {
        MORE_THAN_A_PIPE_HOLDS = 2 << 20
    };
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pthread_t reader;
    assert_int_equal(pthread_create(&reader, NULL, close_after_a_byte, &ends[0]), 0);
    file_bytes zeros = {arena_alloc(scratch(), 1, MORE_THAN_A_PIPE_HOLDS), MORE_THAN_A_PIPE_HOLDS};
    assert_raises(DG_ERROR_UNWRITABLE,
                  file_write(arena_format(scratch(), "/dev/fd/%d", ends[1]), &zeros, 1));
    assert_contains(dg_last_error()->message, strerror(EPIPE));
    void *has_read = NULL;
    assert_int_equal(pthread_join(reader, &has_read), 0);
    assert_non_null(has_read);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_disk_leaves_the_old_file_and_nothing_else),
        cmocka_unit_test(a_kill_leaves_the_old_file_even_behind_a_link),
        cmocka_unit_test(a_replaced_file_keeps_its_mode_and_its_readers_keep_their_bytes),
        cmocka_unit_test(a_size_limit_is_an_error_and_not_a_signal),
        cmocka_unit_test(a_reader_that_leaves_is_an_error_and_not_a_signal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
