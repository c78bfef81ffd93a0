// The process, its libraries and its compiler, from POSIX.
#include "base/platform/process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifdef __APPLE__
#include <crt_externs.h>
#include <sys/random.h>
#define environ (*_NSGetEnviron())
#else
extern char **environ;
#endif

#include "base/platform/threads.h"

int64_t rush_process_id(void) { return getpid(); }

uint64_t rush_entropy(void) {
    uint64_t value;
    return getentropy(&value, sizeof value) == 0 ? value : (uint64_t)time(NULL) << 20 ^ (uint64_t)getpid();
}

// ---- Shared libraries

void *rush_open_library(const char *path) { return dlopen(path, RTLD_NOW | RTLD_LOCAL); }
void *rush_find_symbol(void *library, const char *name) { return dlsym(library, name); }
void rush_close_library(void *library) { dlclose(library); }

#ifdef __APPLE__
const char *const rush_system_lapacks[] = {"/System/Library/Frameworks/Accelerate.framework/Accelerate", NULL};
#else
const char *const rush_system_lapacks[] = {"libopenblas.so.0", "liblapack.so.3", "liblapack.so", NULL};
#endif

// ---- The compiler

const char rush_usual_compiler[] = "cc";
const char rush_library_suffix[] = ".so";

#ifdef __APPLE__
// Without the developer tools, /usr/bin/cc is a stub that opens a window to offer them.
#define IF_INSTALLED "{ [ -n \"$CC\" ] || /usr/bin/xcode-select -p; } && "
#else
#define IF_INSTALLED ""
#endif

static struct {
    _Atomic pid_t compiler, parent;
    char source[PATH_MAX], library[PATH_MAX];
} running;

__attribute__((destructor)) static void abandon_build(void) {
    const pid_t compiler = running.compiler;
    if (!compiler || running.parent != getpid()) return;
    kill(-compiler, SIGTERM);
    unlink(running.source);
    unlink(running.library);
}

// If the program reaps children itself, the status is lost; so the result is judged by the file.
static void await(pid_t compiler, int most_seconds) {
    for (int waited = 0; waitpid(compiler, NULL, WNOHANG) == 0; waited++) {
        if (waited == 500 * most_seconds) {
            kill(-compiler, SIGKILL);
            unlink(running.library);
        }
        rush_sleep(2);
    }
}

static void remember(char *copy, const char *path) { snprintf(copy, PATH_MAX, "%s%s", *path == '/' ? "" : "./", path); }

// As make does, it lets the shell split $CC. The compiler gets a process group of its own, out of the way of Ctrl-C.
void rush_run_compiler(const rush_compilation *c) {
    char command[2048];
    snprintf(command, sizeof command, IF_INSTALLED "%s -fPIC -shared %s -o \"$1\" \"$2\" -lm || rm -f \"$1\"",
             c->compiler, c->flags);
    remember(running.source, c->source);
    remember(running.library, c->library);
    char *arguments[] = {"sh", "-c", command, "sh", running.library, running.source, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    pid_t child;
    sigemptyset(&none);
    if (posix_spawn_file_actions_init(&actions)) return;
    for (int stream = 0; stream < 3; stream++)
        posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
    if (posix_spawnattr_init(&attributes) == 0) {
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
        posix_spawnattr_setsigmask(&attributes, &none);
        if (posix_spawn(&child, "/bin/sh", &actions, &attributes, arguments, environ) == 0) {
            running.parent = getpid();
            running.compiler = child;
            setpriority(PRIO_PGRP, child, getpriority(PRIO_PROCESS, 0) + 5);
            await(child, c->most_seconds);
            running.compiler = 0;
        }
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
}
