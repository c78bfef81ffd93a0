// How many CPUs this process may use.
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/pool.h"

// Reads up to two integers, and returns how many there were.
static int read_numbers(const char *folder, const char *name, long *first, long *second) {
    char path[1200];
    snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    int found = fscanf(file, "%ld %ld", first, second);
    fclose(file);
    return found;
}

static long within_quota(long cpus, long quota, long period) {
    return quota > 0 && period > 0 ? rush_smaller(cpus, rush_ceil_div(quota, period)) : cpus;
}

static long within_cgroups(long cpus) {
    long quota, period, unused;
    if (read_numbers("/cpu", "cpu.cfs_quota_us", &quota, &unused) == 1 &&
        read_numbers("/cpu", "cpu.cfs_period_us", &period, &unused) == 1)
        cpus = within_quota(cpus, quota, period);

    // In version 2, the process's own group and each of its ancestors may set a quota.
    char line[1024], group[1024] = "";
    FILE *file = fopen("/proc/self/cgroup", "re");
    while (file && fgets(line, sizeof line, file)) sscanf(line, "0::%1023[^\n]", group);
    if (file) fclose(file);
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        if (read_numbers(group, "cpu.max", &quota, &period) == 2) cpus = within_quota(cpus, quota, period);
    }
    return cpus;
}

int rush_available_cpus(void) {
    const char *asked = getenv("OMP_NUM_THREADS");
    long cpus = asked ? strtol(asked, NULL, 10) : 0;
    if (cpus > 0) return (int)rush_smaller(cpus, INT32_MAX);
    cpus = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cpus = CPU_COUNT(&allowed);
#endif
    return (int)rush_larger(within_cgroups(cpus), 1);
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
