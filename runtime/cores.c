#include "runtime/cores.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/integer.h"
#include "runtime/quota.h"

#define MAX_OPENMP_RUNTIMES 4

typedef struct openmp {
    int (*binding)(void);
    int (*place_count)(void);
    int (*core_count)(int place);
    void (*list_cores)(int place, int *cores);
} openmp;

static bool find_function(void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address != NULL;
}

static cpu_set_t cores_of_place(const openmp *runtime, int place)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    int cores[CPU_SETSIZE];
    int count = runtime->core_count(place);
    if (count > CPU_SETSIZE)
        return set;
    runtime->list_cores(place, cores);
    for (int i = 0; i < count; i++)
        CPU_SET(cores[i], &set);
    return set;
}

/* Under OMP_PROC_BIND, OpenMP pins the main thread to its first place at startup. The union of its
 * places is then the only record of the process's original affinity. */
static void widen_to_places(void *library, cpu_set_t *cores)
{
    openmp runtime;
    if (!find_function(library, "omp_get_proc_bind", (void *)&runtime.binding) ||
        !find_function(library, "omp_get_num_places", (void *)&runtime.place_count) ||
        !find_function(library, "omp_get_place_num_procs", (void *)&runtime.core_count) ||
        !find_function(library, "omp_get_place_proc_ids", (void *)&runtime.list_cores) ||
        !runtime.binding())
        return;
    cpu_set_t all = *cores;
    bool is_pinned = false;
    for (int place = 0, count = runtime.place_count(); place < count; place++) {
        cpu_set_t place_cores = cores_of_place(&runtime, place);
        is_pinned = is_pinned || CPU_EQUAL(&place_cores, cores);
        CPU_OR(&all, &all, &place_cores);
    }
    if (is_pinned)
        *cores = all;
}

typedef struct library_list {
    int count;
    char paths[MAX_OPENMP_RUNTIMES][PATH_MAX];
} library_list;

/* Python wheels bundle OpenMP runtimes, under names such as libgomp-a34b3233.so.1. */
static int list_openmp(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size;
    library_list *list = context;
    const char *path = loaded->dlpi_name;
    if (strstr(path, "/libgomp") || strstr(path, "/libomp") || strstr(path, "/libiomp"))
        (void)snprintf(list->paths[list->count++], PATH_MAX, "%s", path);
    return list->count == MAX_OPENMP_RUNTIMES;
}

static void undo_openmp_binding(cpu_set_t *cores)
{
    library_list list = {0};
    (void)dl_iterate_phdr(list_openmp, &list);
    for (int i = 0; i < list.count; i++) {
        void *library = dlopen(list.paths[i], RTLD_LAZY | RTLD_NOLOAD);
        if (library) {
            widen_to_places(library, cores);
            (void)dlclose(library);
        }
    }
}

static bool may_be_bound(const cpu_set_t *cores)
{
    return CPU_COUNT(cores) < sysconf(_SC_NPROCESSORS_ONLN) &&
           (getenv("OMP_PROC_BIND") || getenv("OMP_PLACES") || getenv("GOMP_CPU_AFFINITY") ||
            getenv("KMP_AFFINITY"));
}

bool rt_process_cores(cpu_set_t *cores)
{
    cpu_set_t thread_cores;
    if (sched_getaffinity(getpid(), sizeof *cores, cores) != 0 ||
        sched_getaffinity(0, sizeof thread_cores, &thread_cores) != 0)
        return false;
    if (may_be_bound(cores)) {
        undo_openmp_binding(cores);
        /* The queries may have started an OpenMP runtime, which pins this thread. Undo that. */
        (void)sched_setaffinity(0, sizeof thread_cores, &thread_cores);
    }
    CPU_OR(cores, cores, &thread_cores);
    return true;
}

/* Threads beyond the quota would use it up by spinning, and then all be throttled. */
int rt_count_cores(void)
{
    cpu_set_t allowed;
    int64_t cores =
        rt_process_cores(&allowed) ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)int_min(cores, rt_cpu_quota("/proc/self"));
}
