// Reading a Program's text, as print.c writes it. The text may be anyone's, so nothing in it is trusted: a value must
// be defined once and before its use, an op must be a public one, and every count must fit.
#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <stdlib.h>

#include "export/program.h"
#include "export/words.h"
#include "io/json.h"
#include "transforms/custom_op.h"

typedef struct {
    rush_program *program;
    const char *start, *at, *end;
    rush_buffer defined;  // a flag for each value so far
    int most_values, depth;
    rush_buffer string;
    const rush_op **ops;  // the public ones, by their names in C
    int n_ops;
    const char *origin;  // of the next statement
} parser;

static bool refuse(parser *p, const char *wanted) {
    int line = 1;
    for (const char *c = p->start; !rush_pending() && c < p->at; c++) line += *c == '\n';
    return rush_fail(RUSH_RUNTIME_ERROR, "the Program is damaged: line %d needs %s", line, wanted);
}

// ---- Words

static bool is_word_character(char c) { return isalnum((unsigned char)c) || c == '_'; }

static char peek(parser *p) {
    while (*p->at == ' ') p->at++;
    return rush_pending() ? '\0' : *p->at;
}

static bool accept(parser *p, const char *word) {
    size_t length = strlen(word);
    if (!peek(p) || strncmp(p->at, word, length) || (is_word_character(*word) && is_word_character(p->at[length])))
        return false;
    p->at += length;
    return true;
}

static bool expect(parser *p, const char *word) {
    return accept(p, word) || refuse(p, *word == '\n' ? "to end" : word);
}

static int choice(parser *p, const char *const *words, int count) {
    while (count-- && !accept(p, words[count])) continue;
    return count;
}

static int64_t integer(parser *p) {
    char first = peek(p), *end;
    errno = 0;
    int64_t value = first == '-' || isdigit((unsigned char)first) ? strtoll(p->at, &end, 10) : (end = (char *)p->at, 0);
    if (errno || end == p->at) return refuse(p, "an integer");
    p->at = end;
    return value;
}

static double real(parser *p) {
    char digits[64], *end;
    size_t length = peek(p) ? strspn(p->at, "0123456789+-.einfa") : 0;
    if (!length || length >= sizeof digits) return refuse(p, "a number");
    for (size_t i = 0; i < length; i++) digits[i] = p->at[i] == '.' ? *localeconv()->decimal_point : p->at[i];
    digits[length] = '\0';
    double value = strtod(digits, &end);
    p->at += length;
    return *end ? refuse(p, "a number") : value;
}

static const char *string(parser *p) {
    rush_json json = {p->start, p->at, p->end};
    if (peek(p) != '"' || !rush_json_string(&json, &p->string)) return refuse(p, "a string"), "";
    p->at = json.at;
    const char *kept = rush_keep_text(p->program, p->string.data);
    return kept ? kept : "";
}

static rush_dtype dtype(parser *p) {
    for (rush_dtype d = RUSH_BOOL; rush_is_dtype(d); d++) {
        if (accept(p, rush_dtypes[d].name)) return d;
    }
    return refuse(p, "a dtype"), RUSH_BOOL;
}

// ---- Values

static int value_number(parser *p) {
    int64_t value = expect(p, "%") ? integer(p) : 0;
    return value >= 0 && value < p->most_values ? (int)value : refuse(p, "a smaller value number");
}

static int used_value(parser *p) {
    int value = value_number(p);
    return (size_t)value < p->defined.size && p->defined.data[value] ? value
                                                                     : refuse(p, "its values to be defined first");
}

static void define(parser *p, int first, int count) {
    int64_t missing = first + count - (int64_t)p->defined.size;
    char *flags = missing > 0 ? rush_buffer_extend(&p->defined, missing) : NULL;
    if (flags) memset(flags, 0, missing);
    else if (missing > 0) return;
    for (int value = first; value < first + count && (!p->defined.data[value] || refuse(p, "new values")); value++)
        p->defined.data[value] = true;
    p->program->n_values = (int)rush_larger(p->program->n_values, first + count);
}

// "%3, %4, %5". Returns the first.
static int value_run(parser *p, int *count) {
    int first = value_number(p);
    for (*count = 1; accept(p, ","); ++*count) {
        if (value_number(p) != first + *count) return *count = 0, refuse(p, "consecutive values");
    }
    return first;
}

static int64_t word(parser *p, bool *has_symbols) {
    if (peek(p) == '%' && has_symbols) return *has_symbols = true, rush_symbol_for(used_value(p));
    int64_t value = accept(p, "None") ? RUSH_NONE : integer(p);
    return rush_is_symbol(value) ? refuse(p, "another integer") : value;
}

static rush_ints words(parser *p, bool *has_symbols) {
    rush_buffer items = {0};
    for (bool more = expect(p, "[") && !accept(p, "]"); more; more = !accept(p, "]") && expect(p, ","))
        rush_buffer_append(&items, &(int64_t){word(p, has_symbols)}, sizeof(int64_t));
    rush_ints kept =
        rush_keep_ints(p->program, (rush_ints){(int64_t *)items.data, (int)(items.size / sizeof(int64_t))});
    rush_buffer_free(&items);
    return kept;
}

static rush_argument argument(parser *p) {
    if (peek(p) == '%') return (rush_argument){used_value(p)};
    if (accept(p, "None")) return (rush_argument){-1};
    rush_scope scope = rush_open();
    rush_tensor *number;
    if (accept(p, "complex")) {
        double re = expect(p, "(") ? real(p) : 0, im = expect(p, ",") ? real(p) : 0;
        number = expect(p, ")") ? rush_complex_number(re, im) : NULL;
    } else {
        int truth = choice(p, (const char *[]){"False", "True"}, 2);
        char after_digits = p->at[strspn(p->at, "-0123456789")];
        number = truth >= 0                                     ? rush_boolean(truth)
                 : after_digits && strchr(".ein", after_digits) ? rush_number(real(p))
                                                                : rush_integer(integer(p));
    }
    rush_argument a = {-1, rush_keep_tensor(p->program, number)};
    rush_leave(scope);
    return a;
}

// ---- Statements

static void attribute(parser *p, rush_statement *s, const rush_parameter *q) {
    void *field = (char *)s->attrs + q->place;
    int chosen = 0;
    switch (q->type) {
        case RUSH_INT_PARAMETER: *(int64_t *)field = word(p, &s->has_symbols); break;
        case RUSH_FLOAT_PARAMETER:
            if (peek(p) == '%') memcpy(field, &(int64_t){word(p, &s->has_symbols)}, sizeof(int64_t));
            else *(double *)field = real(p);
            break;
        case RUSH_BOOL_PARAMETER:
            *(bool *)field = (chosen = choice(p, (const char *[]){"False", "True"}, 2)) > 0;
            break;
        case RUSH_FORMAT_PARAMETER:
            *(rush_memory_format *)field = chosen = choice(p, rush_format_words, RUSH_LENGTH(rush_format_words));
            break;
        case RUSH_INTS_PARAMETER:
            *(rush_ints *)field = q->optional && accept(p, "None") ? RUSH_NO_INTS : words(p, &s->has_symbols);
            break;
        case RUSH_DTYPE_PARAMETER:
            *(rush_dtype *)field = q->optional && accept(p, "None") ? RUSH_AUTO : dtype(p);
            break;
        case RUSH_STR_PARAMETER: *(const char **)field = q->optional && accept(p, "None") ? NULL : string(p); break;
        default: chosen = -1;
    }
    if (chosen < 0) refuse(p, "a valid argument");
}

// Whether `name=` is next; if so, reads that attribute and notes it in `given`.
static bool named_attribute(parser *p, rush_statement *s, unsigned *given) {
    peek(p);
    size_t length = 0;
    while (is_word_character(p->at[length])) length++;
    if (!s->op || p->at[length] != '=') return false;
    const rush_schema *schema = s->op->schema;
    for (int i = 0; i < schema->count; i++) {
        if (!rush_is_attribute(&schema->parameters[i]) || !accept(p, schema->parameters[i].name)) continue;
        p->at++;
        *given |= 1u << i;
        attribute(p, s, &schema->parameters[i]);
        return true;
    }
    return refuse(p, "only arguments that this release knows"), true;
}

// Up to and with the closing parenthesis. There are at least `least`, with None for those left out.
static rush_argument *arguments(parser *p, rush_statement *s, int least, int *count, unsigned *given) {
    rush_buffer items = {0};
    for (bool more = expect(p, "(") && !accept(p, ")"); more; more = !accept(p, ")") && expect(p, ",")) {
        if (named_attribute(p, s, given)) continue;
        rush_argument a = argument(p);
        rush_buffer_append(&items, &a, sizeof a);
    }
    int found = (int)(items.size / sizeof(rush_argument));
    rush_argument *kept = RUSH_TAKE(&p->program->heap, rush_larger(found, least), rush_argument);
    for (*count = 0; kept && *count < rush_larger(found, least); ++*count)
        kept[*count] = *count < found ? ((rush_argument *)items.data)[*count] : (rush_argument){-1};
    rush_buffer_free(&items);
    return kept;
}

static int compare_ops(const void *a, const void *b) {
    return strcmp((*(const rush_op *const *)a)->schema->c_name, (*(const rush_op *const *)b)->schema->c_name);
}

// namespace::name, or namespace::name.overload. It need not be defined until it runs.
static const rush_op *custom_op_name(parser *p) {
    const size_t length = strspn(p->at, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:.");
    char *name = RUSH_TAKE(&p->program->heap, length + 1, char);
    if (!name) return NULL;
    memcpy(name, p->at, length);
    p->at += length;
    return rush_custom_op_named(name);
}

static bool is_custom_op_next(parser *p) {
    size_t length = 0;
    while (peek(p) && is_word_character(p->at[length])) length++;
    return !strncmp(p->at + length, "::", 2);
}

static const rush_op *op_name(parser *p) {
    if (is_custom_op_next(p)) return custom_op_name(p);
    char name[64] = "";
    for (size_t i = 0; (i || peek(p)) && i + 1 < sizeof name && is_word_character(*p->at); i++) name[i] = *p->at++;
    const rush_op *wanted = &(rush_op){&(rush_schema){.c_name = name}};
    const rush_op **found = bsearch(&wanted, p->ops, p->n_ops, sizeof *p->ops, compare_ops);
    return RUSH_REQUIRE(found, "the Program calls '%s', which is no op of this release", name) ? *found : NULL;
}

static void op_call(parser *p, rush_statement *s) {
    if (!(s->op = op_name(p))) return;
    const rush_schema *schema = s->op->schema;
    unsigned given = 0;
    bool takes_list = false;
    s->attrs = rush_keep_attributes(p->program, schema, NULL);
    s->arguments = arguments(p, s, schema->inputs, &s->n_arguments, &given);
    for (int i = 0; i < schema->count; i++) {
        const rush_parameter *q = &schema->parameters[i];
        takes_list |= q->type == RUSH_TENSORS_PARAMETER;
        if (rush_is_attribute(q) && q->type != RUSH_GENERATOR_PARAMETER && !q->has_default && !(given >> i & 1))
            refuse(p, q->name);
    }
    if ((s->resizes_dest = accept(p, "out")) || accept(p, "into")) s->dest = used_value(p);
    if ((!takes_list && s->n_arguments > schema->inputs) ||
        (s->dest >= 0 && (schema->outputs != 1 || (!s->resizes_dest && !s->n_arguments))))
        refuse(p, "fewer arguments");
}

static void statements(parser *p, rush_block *b);

static void extras(parser *p, rush_ints *options, const char **text, bool *has_symbols) {
    if (peek(p) == '[') *options = words(p, has_symbols);
    if (peek(p) == '"') *text = string(p);
}

static void block(parser *p, rush_block *b) {
    if (++p->depth > RUSH_MOST_NESTING) refuse(p, "fewer blocks around it");
    if (expect(p, "{") && accept(p, "takes")) {
        b->first_parameter = value_run(p, &b->n_parameters);
        define(p, b->first_parameter, b->n_parameters);
    }
    if (expect(p, "\n")) statements(p, b);
    if (accept(p, "return")) {
        b->results = arguments(p, &(rush_statement){0}, 0, &b->n_results, NULL);
        extras(p, &b->options, &b->text, NULL);
        expect(p, "\n");
    }
    expect(p, "}");
    p->depth--;
}

// Its options count some of a block's results: a transform's aux ones, or all of a custom function's lists.
static bool counts_fit(const rush_statement *s, int i) {
    const rush_block *b = &s->blocks[i];
    bool is_forward = s->construct == &rush_custom_construct && i == 0;
    int64_t total = 0;
    for (int k = 0; k < (is_forward ? b->options.count : rush_smaller(b->options.count, 1)); k++) {
        if (b->options.items[k] < 0 || b->options.items[k] > b->n_results) return false;
        total += b->options.items[k];
    }
    return !is_forward || (b->options.count == RUSH_CUSTOM_LISTS && total == b->n_results);
}

static void construct_call(parser *p, rush_statement *s) {
    for (const rush_construct *const *known = rush_constructs; *known && !s->construct; known++)
        s->construct = accept(p, (*known)->name) ? *known : NULL;
    if (!s->construct) return (void)refuse(p, "a statement that this release knows");
    if (rush_sets_mode(s->construct)) {
        int setting = expect(p, "(") ? choice(p, (const char *[]){"False", "True"}, 2) : 0;
        s->options = setting >= 0 && expect(p, ")") ? rush_keep_ints(p->program, RUSH_INTS(setting)) : (rush_ints){0};
    } else {
        s->arguments = arguments(p, s, 0, &s->n_arguments, NULL);
        extras(p, &s->options, &s->text, &s->has_symbols);
    }
    if (s->n_arguments < s->construct->least_arguments || s->options.count < s->construct->least_options)
        refuse(p, "more arguments");
    s->blocks = RUSH_TAKE(&p->program->heap, s->construct->n_blocks, rush_block);
    for (int i = 0; i < s->construct->n_blocks && !rush_pending(); i++) {
        block(p, &s->blocks[i]);
        if (!rush_pending() && !counts_fit(s, i)) refuse(p, "counts that fit its block's results");
    }
}

static const char *remark(parser *p) {
    size_t length = accept(p, "#") && peek(p) ? strspn(p->at, "abcdefghijklmnopqrstuvwxyz0123456789[], .") : 0;
    char *kept = length ? RUSH_TAKE(&p->program->heap, length + 1, char) : NULL;
    p->at += length;
    return kept ? memcpy(kept, p->at - length, length) : NULL;
}

static void statements(parser *p, rush_block *b) {
    for (rush_statement **end = &b->first, *s;
         peek(p) == '%' || peek(p) == '@' || is_custom_op_next(p) ||
         (isalpha((unsigned char)peek(p)) && p->at[strspn(p->at, "abcdefghijklmnopqrstuvwxyz_0123456789")] == '(');
         end = &s->next) {
        if (!(s = *end = RUSH_TAKE(&p->program->heap, 1, rush_statement))) return;
        s->dest = -1;
        if (!strncmp(p->at, "@in ", 4) && accept(p, "@in")) {
            p->origin = string(p);
            expect(p, "\n");
        }
        s->origin = p->origin;
        if (peek(p) == '%') {
            s->first_result = value_run(p, &s->n_results);
            expect(p, "=");
        }
        if (accept(p, "@")) construct_call(p, s);
        else op_call(p, s);
        define(p, s->first_result, s->n_results);
        s->remark = remark(p);
        expect(p, "\n");
    }
}

// ---- The head and the tail

static void free_dim(parser *p, int count) {
    if (expect(p, "$") && integer(p) != count) refuse(p, "its dims in order");
    rush_free_dim dim = {string(p)};
    dim.least = expect(p, "from") ? integer(p) : 0;
    dim.most = accept(p, "to") ? integer(p) : INT64_MAX;
    if (expect(p, "\n")) rush_buffer_append(&p->program->dims, &dim, sizeof dim);
}

static rush_size_rule size_rule(parser *p, int64_t example, int n_dims) {
    if (!accept(p, "as")) return (rush_size_rule){-1, 0, example};
    int64_t dim = expect(p, "$") ? integer(p) : 0, scale = accept(p, "times") ? integer(p) : 0,
            offset = scale && expect(p, "plus") ? integer(p) : 0;
    if (dim < 0 || dim >= n_dims || scale < 0 || scale > INT32_MAX || offset < -INT32_MAX || offset > INT32_MAX)
        refuse(p, "a valid size");
    return (rush_size_rule){(int)dim, scale ? scale : 1, offset};
}

// "[4 as $0]": its value in the example, and its dim.
static void free_integer(parser *p, rush_placeholder s, int n_dims) {
    const int64_t example = expect(p, "[") ? integer(p) : 0;
    const rush_size_rule rule = size_rule(p, example, n_dims);
    if (rule.dim < 0) refuse(p, "a dim");
    s.is_integer = true;
    s.dtype = RUSH_INT64;
    s.example = (int64_t *)rush_keep_ints(p->program, RUSH_INTS(example)).items;
    s.sizes = RUSH_TAKE(&p->program->heap, 1, rush_size_rule);
    if (!expect(p, "]") || !expect(p, "\n")) return;
    s.sizes[0] = rule;
    rush_buffer_append(&p->program->placeholders, &s, sizeof s);
    p->program->n_inputs++;
}

static void placeholder(parser *p, rush_placeholder_kind kind, int n_dims) {
    rush_placeholder s = {.kind = kind, .value = value_number(p)};
    rush_size_rule rules[RUSH_MAX_DIMS];
    int64_t example[RUSH_MAX_DIMS];
    define(p, s.value, 1);
    s.name = string(p);
    if (kind == RUSH_INPUT_PLACEHOLDER && accept(p, "int")) {
        free_integer(p, s, n_dims);
        return;
    }
    s.dtype = dtype(p);
    for (bool more = expect(p, "[") && !accept(p, "]");
         more && (s.ndim < RUSH_MAX_DIMS || refuse(p, "fewer dimensions")); more = !accept(p, "]") && expect(p, ",")) {
        example[s.ndim] = integer(p);
        rules[s.ndim] = size_rule(p, example[s.ndim], n_dims);
        s.ndim++;
    }
    rush_ints strides = accept(p, "strides") ? words(p, NULL) : (rush_ints){NULL, s.ndim};
    s.requires_grad = accept(p, "requires_grad");
    if (!expect(p, "\n") || rush_count_elements((rush_ints){example, s.ndim}) < 0) return;
    if (strides.count != s.ndim || (strides.items && rush_span((rush_ints){example, s.ndim}, strides.items) < 0))
        refuse(p, "strides that fit its shape");
    s.strides = (int64_t *)strides.items;
    s.example = (int64_t *)rush_keep_ints(p->program, (rush_ints){example, s.ndim}).items;
    if (!(s.sizes = RUSH_TAKE(&p->program->heap, s.ndim, rush_size_rule))) return;
    memcpy(s.sizes, rules, s.ndim * sizeof *rules);
    rush_buffer_append(&p->program->placeholders, &s, sizeof s);
    p->program->n_inputs += kind == RUSH_INPUT_PLACEHOLDER;
}

static void outputs(parser *p) {
    rush_program *program = p->program;
    size_t most = 0;
    for (const char *c = p->at; *c; c++) most += *c == '\n';
    program->output_names = RUSH_TAKE(&program->heap, most + 1, const char *);
    program->body.results = RUSH_TAKE(&program->heap, most + 1, rush_argument);
    for (int *i = &program->body.n_results; accept(p, "output"); ++*i) {
        program->output_names[*i] = string(p);
        program->body.results[*i] = argument(p);
        expect(p, "\n");
    }
    if (peek(p)) refuse(p, "a statement or an output");
}

static void list_public_ops(parser *p) {
    int count = 0;
    while (rush_op_table[count].name) count++;
    p->ops = rush_scratch(count, sizeof *p->ops);
    for (int i = 0; p->ops && i < count; i++) {
        if (rush_op_table[i].op->schema->is_public) p->ops[p->n_ops++] = rush_op_table[i].op;
    }
    if (p->ops) qsort(p->ops, p->n_ops, sizeof *p->ops, compare_ops);
}

rush_program *rush_parse_program(const char *text) {
    rush_scope scope = rush_open();
    size_t length = strlen(text);
    parser p = {.program = rush_new_program(),
                .start = text,
                .at = text,
                .end = text + length,
                .most_values = (int)rush_smaller(64 * (int64_t)length + 4096, RUSH_MOST_VALUES)};
    list_public_ops(&p);
    if (!rush_pending()) {
        int n_dims = 0;
        while (accept(&p, "dim")) free_dim(&p, n_dims++);
        for (int kind; (kind = choice(&p, rush_slot_words, RUSH_LENGTH(rush_slot_words))) >= 0;)
            placeholder(&p, kind, n_dims);
        statements(&p, &p.program->body);
        outputs(&p);
    }
    rush_buffer_free(&p.string);
    rush_buffer_free(&p.defined);
    if (rush_leave(scope) && rush_finish_program(p.program)) return p.program;
    rush_program_free(p.program);
    return NULL;
}
