// An emitted main: raw sizes and inputs from stdin, and raw outputs to stdout, until the inputs end. Before this come
// call_once and BYTES_FOR_MAIN.
#pragma once

#include <stdio.h>
#include <stdlib.h>

static int complain(const char *message) {
    fprintf(stderr, "%s\n", message);
    return 1;
}

static int count_bytes(const int64_t *sizes, size_t *bytes) {
    for (int i = 0; i < N_ARRAYS; i++) {
        int64_t shape[64];
        const int status = measure_array(sizes, i, shape);
        if (status) return status;
        bytes[i] = array_arguments[i].element_size;
        for (int d = 0; d < array_arguments[i].ndim; d++) bytes[i] *= shape[d];
    }
    return 0;
}

// With nothing to read, there is one call.
static int serve(void *const *arrays, void *workspace) {
    size_t wanted;
    do {
        int64_t sizes[N_SIZES + 1];
        size_t bytes[N_ARRAYS + 1];
        wanted = N_SIZES * sizeof *sizes;
        size_t got = fread(sizes, 1, wanted, stdin);
        const bool has_sizes = got == wanted;
        int status = has_sizes ? count_bytes(sizes, bytes) : 0;
        if (status) return complain(rush_status_text(status));
        for (int i = 0; has_sizes && i < N_INPUTS; i++) {
            wanted += bytes[i];
            got += fread(arrays[i], 1, bytes[i], stdin);
        }
        if (ferror(stdin)) return complain("can't read the inputs");
        if (!has_sizes || got < wanted) return got ? complain("the inputs are truncated") : 0;
        if ((status = call_once(sizes, arrays, workspace))) return complain(rush_status_text(status));
        for (int i = N_INPUTS; i < N_ARRAYS; i++) fwrite(arrays[i], 1, bytes[i], stdout);
        if (fflush(stdout) || ferror(stdout)) return complain("can't write the outputs");
    } while (wanted);
    return 0;
}

static void *take_memory(uint64_t bytes) { return bytes < SIZE_MAX ? malloc((size_t)bytes + 1) : NULL; }

// Its one argument, if any, is the path of the weights file.
int main(int argc, char **argv) {
#ifdef HAS_WEIGHTS_FILE
    const int status = argc > 1 ? read_weights(argv[1]) : find_weights(argv[0]);
    if (status) fprintf(stderr, "%s: ", argc > 1 ? argv[1] : weights_file_name);
    if (status) return complain(rush_status_text(status));
#else
    if (argc > 1) return complain("this program has its weights inside, and takes no argument");
#endif
    void *arrays[N_ARRAYS + 1], *workspace = take_memory(BYTES_FOR_MAIN);
    bool has_memory = workspace != NULL;
    for (int i = 0; i < N_ARRAYS; i++) {
        arrays[i] = take_memory(array_arguments[i].most_elements * array_arguments[i].element_size);
        has_memory &= arrays[i] != NULL;
    }
    const int result = has_memory ? serve(arrays, workspace) : complain(rush_status_text(RUSH_STATUS_NO_MEMORY));
    for (int i = 0; i < N_ARRAYS; i++) free(arrays[i]);
    free(workspace);
    return result;
}
