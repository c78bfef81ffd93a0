// Writes a Program's text for each row of the op table, into the current folder.
#include "../c/op_cases.h"

int main(void) {
    int written = 0;
    for (const op_case *c = op_cases; c->text; c++) {
        rush_scope scope = rush_enter();
        rush_tensor *inputs[CASE_INPUTS];
        make_inputs(c, RUSH_FLOAT32, inputs);
        rush_program *p = export_case(c, inputs);
        char name[32];
        snprintf(name, sizeof name, "op-%d", (int)(c - op_cases));
        FILE *file = p ? fopen(name, "w") : NULL;
        if (file) fputs(rush_program_text(p), file), fclose(file), written++;
        rush_program_free(p);
        rush_leave(scope);
        rush_take_error();
    }
    return !written;
}
