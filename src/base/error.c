// The thread's pending error. The first failure sticks; later ones are its consequences.
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/base.h"

enum { MESSAGE_SIZE = 1024 };

void *rush_fail(rush_error_kind kind, const char *format, ...) {
    rush_thread_state *t = &rush_thread;
    if (t->error) return NULL;
    t->error = kind;
    t->os_code = 0;
    rush_register_thread();
    if (!t->message && !(t->message = malloc(MESSAGE_SIZE))) return NULL;

    int used = t->op_name ? snprintf(t->message, MESSAGE_SIZE, "%s: ", t->op_name) : 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(t->message + used, MESSAGE_SIZE - used, format, arguments);
    va_end(arguments);
    return NULL;
}

void *rush_fail_os(const char *what, const char *path) {
    if (rush_pending()) return NULL;
    int code = errno;
    rush_fail(RUSH_OS_ERROR, "%s %s: %s", what, path, strerror(code));
    rush_thread.os_code = code;
    return NULL;
}

void rush_raise(rush_error_kind kind, const char *message) {
    rush_fail(kind ? kind : RUSH_RUNTIME_ERROR, "%s", message ? message : "failed");
}

bool rush_failed(void) { return rush_pending(); }

rush_error rush_take_error(void) {
    rush_thread_state *t = &rush_thread;
    if (!t->error) return (rush_error){RUSH_OK, 0, ""};
    rush_error error = {t->error, t->os_code, t->message ? t->message : "out of memory"};
    t->error = RUSH_OK;
    return error;
}

void rush_keep_error(rush_kept_error *kept) {
    const rush_error error = rush_take_error();
    if (!error.kind || kept->kind) return;
    kept->kind = error.kind;
    snprintf(kept->message, sizeof kept->message, "%s", error.message);
}

void rush_raise_kept(const rush_kept_error *kept) {
    const char *op_name = rush_thread.op_name;
    rush_thread.op_name = NULL;  // the message names its op already
    if (kept->kind) rush_fail(kept->kind, "%s", kept->message);
    rush_thread.op_name = op_name;
}

rush_short_text rush_show_ints(rush_ints ints) {
    rush_short_text shown = {"["};
    size_t used = 1, room = sizeof shown.text;
    int i = 0;
    for (; i < ints.count && used + 32 < room; i++)
        used += snprintf(shown.text + used, room - used, "%s%" PRId64, i ? ", " : "", ints.items[i]);
    snprintf(shown.text + used, room - used, "%s]", i < ints.count ? ", ..." : "");
    return shown;
}

rush_short_text rush_locate(void) {
    rush_short_text where = {"in C"};
    if (rush_host.locate) rush_host.locate(where.text, sizeof where.text);
    return where;
}
