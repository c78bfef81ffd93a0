// Minimise Rosenbrock's function by Newton's method, with its exact gradient and Hessian.
#include <rushlight.h>
#include <stdio.h>

enum { N = 10, MOST_STEPS = 200 };

// The sum of 100 (x[i + 1] - x[i]^2)^2 + (1 - x[i])^2, which is 0 where every x[i] is 1.
static rush_list rosenbrock(rush_list inputs, void *context) {
    (void)context;
    rush_tensor *x = rush_at(inputs, 0), *head = rush_slice(x, 0, 0, N - 1), *tail = rush_slice(x, 0, 1, N);
    rush_tensor *valley = rush_square(rush_sub(tail, rush_square(head))),
                *slope = rush_square(rush_sub(rush_number(1), head));
    return rush_keep(RUSH_LIST(rush_sum(rush_add_with(slope, valley, rush_number(100)))));
}

// Solves (h + damping I) step = g by Cholesky's method. False if that matrix is not positive definite.
static bool solve(double h[N][N], double damping, const double *g, double *step) {
    double lower[N][N];
    for (int i = 0; i < N; i++) {
        step[i] = g[i];
        for (int j = 0; j <= i; j++) {
            double rest = h[i][j] + (i == j ? damping : 0);
            for (int k = 0; k < j; k++) rest -= lower[i][k] * lower[j][k];
            if (i == j && !(rest > 0)) return false;
            lower[i][j] = i == j ? sqrt(rest) : rest / lower[j][j];
            step[i] = i == j ? step[i] / lower[i][i] : step[i] - lower[i][j] * step[j];
        }
    }
    for (int i = N - 1; i >= 0; i--) {
        for (int k = i + 1; k < N; k++) step[i] -= lower[k][i] * step[k];
        step[i] /= lower[i][i];
    }
    return true;
}

// Moves x downhill, damping the step toward the gradient until it is one. Returns the gradient's norm before that.
static double improve(rush_tensor *x, int number) {
    rush_scope scope = rush_enter();
    rush_tensor *value, *gradient = rush_at(rush_grad(rosenbrock, NULL, RUSH_LIST(x), &value), 0);
    double g[N], h[N][N], step[N], norm = rush_item(rush_norm(gradient));
    rush_to_data(gradient, g, N, RUSH_FLOAT64);
    rush_to_data(rush_at(rush_hessian(rosenbrock, NULL, RUSH_LIST(x)), 0), h, N * N, RUSH_FLOAT64);
    printf("step %2d  f %.3e  |gradient| %.3e\n", number, rush_item(value), norm);
    for (double damping = 0; damping < 1e12 && !rush_failed(); damping = 4 * damping + 1e-2) {
        if (!solve(h, damping, g, step)) continue;
        rush_tensor *next = rush_sub(x, rush_from_data(step, RUSH_INTS(N), RUSH_FLOAT64));
        if (!(rush_item(rush_at(rosenbrock(RUSH_LIST(next), NULL), 0)) <= rush_item(value))) continue;
        rush_copy_(x, next);
        break;
    }
    rush_leave(scope);
    return norm;
}

int main(void) {
    rush_scope scope = rush_enter();
    rush_tensor *x = rush_zeros_with(RUSH_INTS(N), RUSH_FLOAT64);
    int steps = 0;
    while (steps < MOST_STEPS && improve(x, steps) > 1e-10) steps++;
    printf("minimum at %s\n", rush_repr(x));
    if (rush_leave(scope) && steps < MOST_STEPS) return 0;
    fprintf(stderr, "newton: %s\n", rush_failed() ? rush_take_error().message : "no convergence");
    return 1;
}
