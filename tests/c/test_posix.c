// What only Linux and macOS have: forks, limits on a file's size, and cgroups.
#include <ftw.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "compile/tracing/trace.h"

static rush_tensor *shared_out(rush_tensor *x) { return rush_softmax(rush_tanh(rush_matmul(x, rush_t(x))), 1); }

// qemu-user and ThreadSanitizer can't start threads in the child of a threaded process.
TEST(the_child_of_a_fork_can_compute) {
    rush_tensor *x = random_normal(RUSH_INTS(300, 50), RUSH_FLOAT32), *expected = shared_out(x);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        if (getenv("RUSHLIGHT_TEST_NO_THREADS_AFTER_FORK")) rush_set_num_threads(1);
        _exit(difference(shared_out(x), expected) != 0 || !random_normal(RUSH_INTS(3), RUSH_FLOAT32));
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

TEST(a_fork_in_the_middle_of_an_overlap_leaves_both_sides_right) {
    setenv("RUSHLIGHT_OVERLAP", "sync", 1);
    for (int run = 0; run < 2; run++) {
        rush_begin_compiled();
        rush_scope scope = rush_enter();
        rush_tensor *x = rush_ones(RUSH_INTS(4));
        for (int i = 0; i < 9; i++) x = rush_cumsum(x, 0);
        CHECK((rush_thread.trace->overlap.plan != NULL) == (run == 1));
        const pid_t child = run ? fork() : -1;
        if (child == 0) alarm(60);
        x = rush_leave_with(scope, rush_cumsum(x, 0));
        const bool right = rush_end_compiled() && doubles_of(x)[3] == 286;
        if (child == 0) _exit(!right);
        int status = 0;
        CHECK(right && (!run || waitpid(child, &status, 0) == child) && status == 0);
    }
    rush_reset_compiler();
    unsetenv("RUSHLIGHT_OVERLAP");
}

static bool save_one(rush_tensor *t, const char *path) {
    rush_archive *archive = rush_archive_new();
    const bool saved = rush_archive_put(archive, "t", t) && rush_save_safetensors(archive, path);
    rush_archive_free(archive);
    return saved;
}

TEST(a_save_that_runs_out_of_room_leaves_the_earlier_file) {
    const char *path = own_file_name(".safetensors");
    struct rlimit before;
    CHECK(save_one(DOUBLES(1, 2), path) && getrlimit(RLIMIT_FSIZE, &before) == 0);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, before.rlim_max});
    save_one(rush_ones(RUSH_INTS(1 << 20)), path);
    setrlimit(RLIMIT_FSIZE, &before);
    CHECK_ERROR(0, RUSH_OS_ERROR, "can't write");
    rush_archive *archive = rush_load_safetensors(path);
    CHECK_EQUAL(rush_archive_get(archive, "t"), DOUBLES(1, 2));
    rush_archive_free(archive);
    unlink(path);
}

static void put(const char *root, const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && !fclose(file));
}

static long cpus_in(const char *root, const char *groups) {
    char list[256];
    snprintf(list, sizeof list, "%s/list", root);
    put(root, "list", groups);
    return rush_cpus_within_cgroups(64, list, root);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    return remove(path);
}

TEST(the_tightest_quota_of_any_enclosing_cgroup_counts) {
    char root[] = "/tmp/rushlight-cgroups-XXXXXX";
    CHECK(mkdtemp(root));
    put(root, "cpu/job/cpu.cfs_quota_us", "250000\n");
    put(root, "cpu/job/cpu.cfs_period_us", "100000\n");
    put(root, "cpu/job/task/cpu.cfs_quota_us", "-1\n");
    put(root, "cpu/job/task/cpu.cfs_period_us", "100000\n");
    put(root, "slice/cpu.max", "500000 100000\n");
    put(root, "slice/unit/cpu.max", "max 100000\n");
    CHECK(cpus_in(root, "5:cpuset:/job\n4:cpuacct,cpu:/job/task\n0::/\n") == 3);
    CHECK(cpus_in(root, "4:cpu,cpuacct:/outside/the/container/job/task\n") == 3);
    CHECK(cpus_in(root, "5:cpuset:/job\n4:cpu:/\n") == 64);
    CHECK(cpus_in(root, "0::/slice/unit\n") == 5);
    CHECK(!nftw(root, remove_entry, 8, FTW_DEPTH));
}
