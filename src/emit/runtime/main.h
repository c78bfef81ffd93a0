// The loop of an emitted main: raw inputs from stdin, and raw outputs to stdout, until the inputs end.
#pragma once

#include <stdio.h>

typedef struct {
    void *data;
    size_t bytes;
} byte_range;

static int complain(const char *message) {
    fprintf(stderr, "%s\n", message);
    return 1;
}

// The first `n_inputs` of the arguments are read, and the rest written. With nothing to read, there is one call.
static int serve(int (*call)(void), const byte_range *arguments, int n_inputs, int count) {
    size_t wanted;
    do {
        size_t got = wanted = 0;
        for (int i = 0; i < n_inputs; i++) {
            wanted += arguments[i].bytes;
            got += fread(arguments[i].data, 1, arguments[i].bytes, stdin);
        }
        if (ferror(stdin)) return complain("can't read the inputs");
        if (got < wanted) return got ? complain("the inputs are truncated") : 0;
        if (call()) return complain("an index, an integer divisor or a probability is out of range");
        for (int i = n_inputs; i < count; i++) fwrite(arguments[i].data, 1, arguments[i].bytes, stdout);
        if (fflush(stdout) || ferror(stdout)) return complain("can't write the outputs");
    } while (wanted);
    return 0;
}
