// The header, and its macros for lists, as C++.
#include <rushlight.h>

int main() {
    rush_scope scope = rush_enter();
    rush_tensor *x = rush_set_requires_grad(rush_ones(RUSH_INTS(2, 3)), true);
    rush_backward(rush_sum(rush_index(rush_cat(RUSH_LIST(x, x)), RUSH_KEY(RUSH_ALL, RUSH_AT(0)))));
    double total = rush_item(rush_sum(rush_get_grad(x)));
    return !(rush_leave(scope) && total == 4);
}
