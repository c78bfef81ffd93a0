// Threads, time and CPUs, from Windows.
#include "base/platform/threads.h"

#include <process.h>
#include <stdlib.h>

#include "base/base.h"
#include "base/platform/windows/system.h"

_Static_assert(sizeof(SRWLOCK) == sizeof(rush_mutex) && sizeof(CONDITION_VARIABLE) == sizeof(rush_condition),
               "each is one pointer, which starts as NULL");

enum { USUAL_STACK = 8 << 20 };  // only reserved

void rush_lock_mutex(rush_mutex *mutex) { AcquireSRWLockExclusive((SRWLOCK *)mutex); }
void rush_unlock_mutex(rush_mutex *mutex) { ReleaseSRWLockExclusive((SRWLOCK *)mutex); }
void rush_wake_all(rush_condition *condition) { WakeAllConditionVariable((CONDITION_VARIABLE *)condition); }

void rush_await_condition(rush_condition *condition, rush_mutex *mutex) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}

typedef struct {
    rush_thread_function *run;
    void *argument;
} errand;

static unsigned __stdcall begin_thread(void *context) {
    const errand e = *(errand *)context;
    free(context);
    e.run(e.argument);
    return 0;
}

// Threads and their cleanup outlive any FreeLibrary, so the code must too.
static void stay_loaded(void) {
    HMODULE own;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (LPCWSTR)stay_loaded,
                       &own);
}

bool rush_start_thread(rush_thread_handle *thread, rush_thread_function *run, void *argument, size_t stack_bytes) {
    errand *e = malloc(sizeof *e);
    if (!e) return false;
    *e = (errand){.run = run, .argument = argument};
    stay_loaded();
    *thread = (HANDLE)_beginthreadex(NULL, stack_bytes ? (unsigned)stack_bytes : USUAL_STACK, begin_thread, e,
                                     STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (!*thread) free(e);
    return *thread;
}

void rush_join_thread(rush_thread_handle thread) {
    WaitForSingleObject(thread, INFINITE);
    CloseHandle(thread);
}

void rush_detach_thread(rush_thread_handle thread) { CloseHandle(thread); }

// The loader calls what is in this section as each thread ends. FlsAlloc's callbacks would run when the process ends
// too, by when the other threads have been killed, with whatever locks they held.
static _Thread_local void (*at_exit)(void);

static void NTAPI on_thread_event(void *module, DWORD reason, void *unused) {
    if (reason == DLL_THREAD_DETACH && at_exit) at_exit();
}
__attribute__((section(".CRT$XLB"), used)) const PIMAGE_TLS_CALLBACK rush_thread_callback = on_thread_event;

void rush_at_thread_exit(void (*clean_up)(void)) { at_exit = clean_up; }

void rush_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {}

void rush_yield(void) { SwitchToThread(); }
void rush_sleep(int milliseconds) { Sleep(milliseconds); }

// Python's perf_counter reads the same clock.
int64_t rush_clock(void) {
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return now.QuadPart / rate.QuadPart * 1000000000 + now.QuadPart % rate.QuadPart * 1000000000 / rate.QuadPart;
}

// ---- CPUs

// A process that spans several groups of processors has no mask.
int rush_count_cpus(void) {
    DWORD_PTR own, all;
    if (GetProcessAffinityMask(GetCurrentProcess(), &own, &all) && own) return __builtin_popcountll(own);
    return (int)rush_larger(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), 1);
}

int rush_idle_cpus(void) { return rush_count_cpus() - 1; }
int rush_current_cpu(void) { return -1; }
void rush_leave_cpu(int cpu) {}
