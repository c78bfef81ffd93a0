// How the thread's state is declared.
#pragma once

#include <stdint.h>

// glibc keeps some static room for libraries that are loaded later, and reaching that takes no call.
#ifdef __GLIBC__
#define RUSH_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define RUSH_THREAD_LOCAL _Thread_local
#endif
