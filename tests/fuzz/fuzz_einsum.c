// The input is "equation;shape,shape...", with a digit for each size: "ij,jk->ik;23,34".
#include "fuzz.h"

enum { MOST_OPERANDS = 5, MOST_DIMS = 4 };

static void try_input(const char *text, size_t size) {
    char *at = strchr(text, ';');
    if (!at) return;
    *at = '\0';
    rush_tensor *operands[MOST_OPERANDS];
    int count = 0;
    do {
        int64_t shape[MOST_DIMS];
        int ndim = 0;
        for (at++; ndim < MOST_DIMS && *at >= '0' && *at <= '9'; at++) shape[ndim++] = (*at - '0') % 5;
        operands[count++] = rush_set_requires_grad(rush_ones((rush_ints){shape, ndim}), true);
    } while (*at == ',' && count < MOST_OPERANDS);
    int64_t elements = 1;
    for (int i = 0; i < count; i++) elements *= rush_larger(rush_numel(operands[i]), 1);
    if (elements < 1 << 16) rush_backward(rush_sum(rush_einsum(text, (rush_list){operands, count})));
}
