// How many CPUs this process may use.
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include "base/base.h"
#include "base/platform/threads.h"

// Reads up to two integers, and returns how many there were.
static int read_numbers(const char *folder, const char *name, long *first, long *second) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    int found = fscanf(file, "%ld %ld", first, second);
    fclose(file);
    return found;
}

// Version 2 of cgroups has one file for the quota and its period, and version 1 has two.
static long within_quota(long cpus, const char *folder) {
    long quota, period, unused;
    const bool found = read_numbers(folder, "cpu.max", &quota, &period) == 2 ||
                       (read_numbers(folder, "cpu.cfs_quota_us", &quota, &unused) == 1 &&
                        read_numbers(folder, "cpu.cfs_period_us", &period, &unused) == 1);
    return found && quota > 0 && period > 0 ? rush_smaller(cpus, rush_ceil_div(quota, period)) : cpus;
}

// A group and each of its ancestors may set a quota. A container's mount starts part of the way down the group's
// path, so the path is tried from each of its components.
static long within_group(long cpus, const char *mount, const char *group) {
    for (const char *start = group; start; start = strchr(start + 1, '/')) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%s%s", mount, start);
        if (access(folder, F_OK)) continue;
        for (char *end = folder + strlen(folder); end > folder + strlen(mount); end = strrchr(folder, '/')) {
            *end = '\0';
            cpus = within_quota(cpus, folder);
        }
        break;
    }
    return within_quota(cpus, mount);
}

// A line of the list is NUMBER:CONTROLLERS:GROUP. Version 2 names no controllers.
long rush_cpus_within_cgroups(long cpus, const char *list, const char *root) {
    char line[2048], controllers[256], group[1024], mount[1024];
    FILE *file = fopen(list, "re");
    while (file && fgets(line, sizeof line, file)) {
        if (sscanf(line, "0::%1023[^\n]", group) == 1) cpus = within_group(cpus, root, group);
        if (sscanf(line, "%*d:%255[^:]:%1023[^\n]", controllers, group) != 2) continue;
        for (char *rest = controllers, *name; (name = strsep(&rest, ","));) {
            snprintf(mount, sizeof mount, "%s/cpu", root);
            if (!strcmp(name, "cpu")) cpus = within_group(cpus, mount, group);
        }
    }
    if (file) fclose(file);
    return cpus;
}

int rush_count_cpus(void) {
    long cpus = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cpus = CPU_COUNT(&allowed);
    cpus = rush_cpus_within_cgroups(cpus, "/proc/self/cgroup", "/sys/fs/cgroup");
#elif defined(__APPLE__)
    // A job waits for its slowest thread, so the efficiency cores are left out.
    int fast;
    if (!sysctlbyname("hw.perflevel0.logicalcpu", &fast, &(size_t){sizeof fast}, NULL, 0)) cpus = fast;
#endif
    return (int)rush_larger(cpus, 1);
}

int rush_idle_cpus(void) {
    FILE *file = fopen("/proc/loadavg", "re");
    int runnable = 1;
    if (file && fscanf(file, "%*s %*s %*s %d/", &runnable) != 1) runnable = 1;
    if (file) fclose(file);
    return (int)sysconf(_SC_NPROCESSORS_ONLN) - runnable;
}

int rush_current_cpu(void) {
#ifdef __linux__
    return sched_getcpu();
#else
    return -1;
#endif
}

void rush_leave_cpu(int cpu) {
#ifdef __linux__
    cpu_set_t allowed, others;
    if (cpu < 0 || sched_getcpu() != cpu || rush_idle_cpus() < 0 || sched_getaffinity(0, sizeof allowed, &allowed))
        return;
    others = allowed;
    CPU_CLR(cpu, &others);
    if (CPU_COUNT(&others) && !sched_setaffinity(0, sizeof others, &others))
        sched_setaffinity(0, sizeof allowed, &allowed);
#endif
}
