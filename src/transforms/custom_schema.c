// The schemas of custom ops: reading one, and checking a call against it.
#include <ctype.h>

#include "transforms/custom_op.h"

// ---- Reading

typedef struct {
    const char *text, *at;
    char *words;  // room for copies
} reader;

static bool refuse(const reader *r, const char *wanted) {
    return rush_fail(RUSH_VALUE_ERROR, "the schema '%.200s' needs %s at position %d", r->text, wanted,
                     (int)(r->at - r->text));
}

static char peek(reader *r) {
    while (isspace((unsigned char)*r->at)) r->at++;
    return rush_pending() ? '\0' : *r->at;
}

static bool accept(reader *r, const char *symbol) {
    if (!peek(r) || strncmp(r->at, symbol, strlen(symbol))) return false;
    r->at += strlen(symbol);
    return true;
}

static size_t word_length(const char *at) {
    size_t length = 0;
    while (isalnum((unsigned char)at[length]) || at[length] == '_') length++;
    return length;
}

static const char *take(reader *r, size_t length) {
    const char *copy = memcpy(r->words, r->at, length);
    r->words += length + 1;
    r->at += length;
    return copy;
}

static const char *read_word(reader *r) { return peek(r) ? take(r, word_length(r->at)) : ""; }

static const char *read_name(reader *r) {
    peek(r);
    const char *end = r->at + word_length(r->at);
    if (end == r->at || strncmp(end, "::", 2) || !word_length(end + 2)) {
        refuse(r, "a name like namespace::name");
        return "";
    }
    end += 2 + word_length(end + 2);
    if (*end == '.' && word_length(end + 1)) end += 1 + word_length(end + 1);
    return take(r, end - r->at);
}

// Up to the comma or the closing parenthesis that ends this level.
static void skip_to_separator(reader *r) {
    char quote = '\0';
    for (int depth = 0; *r->at && (quote || depth || !strchr(",)", *r->at)); r->at++) {
        if (quote && *r->at == '\\' && r->at[1]) r->at++;
        else if (quote) quote = *r->at == quote ? '\0' : quote;
        else if (strchr("'\"", *r->at)) quote = *r->at;
        else depth += !!strchr("([", *r->at) - !!strchr(")]", *r->at);
    }
}

// After an opening parenthesis. Returns whether an exclamation mark was inside.
static bool skip_parentheses(reader *r) {
    const char *start = r->at;
    do skip_to_separator(r);
    while (accept(r, ","));
    if (!accept(r, ")")) refuse(r, "')'");
    return memchr(start, '!', r->at - start);
}

static rush_slot_type type_named(const char *word) {
    static const struct {
        const char *word;
        rush_slot_type type;
    } types[] = {{"Tensor", RUSH_TENSOR_SLOT}, {"int", RUSH_INT_SLOT},        {"SymInt", RUSH_INT_SLOT},
                 {"float", RUSH_FLOAT_SLOT},   {"SymFloat", RUSH_FLOAT_SLOT}, {"bool", RUSH_BOOL_SLOT},
                 {"SymBool", RUSH_BOOL_SLOT},  {"Scalar", RUSH_SCALAR_SLOT},  {"complex", RUSH_SCALAR_SLOT}};
    for (int i = 0; i < RUSH_LENGTH(types); i++) {
        if (!strcmp(word, types[i].word)) return types[i].type;
    }
    return RUSH_TEXT_SLOT;
}

static rush_slot read_slot(reader *r) {
    const char *word = read_word(r);
    if (!*word) refuse(r, "a type");
    rush_slot slot = {.type = type_named(word)};
    while (peek(r) && strchr("(!?[", *r->at)) {
        const char mark = *r->at++;
        if (mark == '?') {
            slot.is_optional = true;
        } else if (mark == '[') {
            r->at += strspn(r->at, "0123456789");
            if (!accept(r, "]")) refuse(r, "']'");
            if (slot.is_list) slot.type = RUSH_TEXT_SLOT;
            slot.is_list = true;
            slot.has_optional_items = slot.is_optional;
            slot.is_optional = false;
        } else {
            slot.is_aliased = true;
            slot.is_written |= mark == '!' || skip_parentheses(r);
        }
    }
    slot.name = read_word(r);
    if (accept(r, "=")) skip_to_separator(r);
    return slot;
}

// After an opening parenthesis. Returns how many there are.
static int read_slots(reader *r, rush_slot *slots) {
    int count = 0;
    if (accept(r, ")")) return 0;
    do {
        if (!accept(r, "*")) slots[count++] = read_slot(r);
    } while (accept(r, ","));
    if (!accept(r, ")")) refuse(r, "',' or ')'");
    return count;
}

static size_t most_slots(const char *text) {
    size_t most = 2;
    for (; *text; text++) most += *text == ',';
    return most;
}

// A slot has two words, and the op's name is one more.
size_t rush_custom_schema_room(const char *text) {
    return most_slots(text) * (sizeof(rush_slot) + 2) + strlen(text) + 1;
}

bool rush_parse_custom_schema(rush_custom_schema *schema, const char *text, void *room) {
    rush_slot *slots = room;
    reader r = {.text = text, .at = text, .words = (char *)(slots + most_slots(text))};
    schema->name = read_name(&r);
    if (!accept(&r, "(")) return refuse(&r, "'('");
    schema->parameters = slots;
    schema->n_parameters = read_slots(&r, slots);
    if (!accept(&r, "->")) return refuse(&r, "'->'");

    slots += schema->n_parameters;
    schema->results = slots;
    if (accept(&r, "(")) {
        const bool is_tuple = accept(&r, "(");  // one result that is a tuple gives the same tensors
        schema->n_results = read_slots(&r, slots);
        if (is_tuple && !accept(&r, ")")) refuse(&r, "')'");
    } else {
        slots[0] = read_slot(&r);
        schema->n_results = 1;
    }
    for (int i = 0; i < schema->n_results; i++)
        (void)RUSH_CHECK(slots[i].type != RUSH_TEXT_SLOT, RUSH_NOT_IMPLEMENTED,
                         "%s can return only tensors, numbers and lists of them", schema->name);
    return peek(&r) ? refuse(&r, "to end") : !rush_pending();
}

// ---- Checking

static bool has_type(const rush_tensor *t, rush_slot_type type) {
    switch (type) {
        case RUSH_TENSOR_SLOT: return !t->is_number;
        case RUSH_INT_SLOT: return t->is_number && !rush_is_inexact(t->dtype);
        case RUSH_FLOAT_SLOT: return t->is_number && !rush_is_complex(t->dtype);
        case RUSH_BOOL_SLOT: return t->is_number && !rush_is_inexact(t->dtype);
        default: return t->is_number;
    }
}

static bool check_input(const rush_slot *slot, const rush_tensor *t) {
    static const char *const wanted[] = {[RUSH_TENSOR_SLOT] = "a tensor",
                                         [RUSH_INT_SLOT] = "an int",
                                         [RUSH_FLOAT_SLOT] = "a float",
                                         [RUSH_BOOL_SLOT] = "a bool",
                                         [RUSH_SCALAR_SLOT] = "a number"};
    const bool may_be_none = slot->is_list ? slot->has_optional_items : slot->is_optional;
    return RUSH_REQUIRE(t ? has_type(t, slot->type) : may_be_none, "%s'%s' must be %s, not %s%s",
                        slot->is_list ? "each item of " : "", slot->name, wanted[slot->type],
                        !t             ? "None"
                        : t->is_number ? "a number of type "
                                       : "a tensor",
                        t && t->is_number ? RUSH_DTYPE(t) : "");
}

const rush_slot **rush_match_arguments(const rush_custom_schema *schema, const rush_op_call *call) {
    const rush_slot **slots = rush_scratch(call->inputs.count, sizeof *slots);
    int input = 0, list = 0;
    for (const rush_slot *slot = schema->parameters; slots && slot < schema->parameters + schema->n_parameters;
         slot++) {
        if (slot->type == RUSH_TEXT_SLOT) continue;
        if (slot->is_list && !RUSH_REQUIRE(list < call->lengths.count, "the list '%s' has no length", slot->name))
            return NULL;
        const int64_t length = slot->is_list ? call->lengths.items[list++] : 1;
        if (!RUSH_REQUIRE(length >= 0 || slot->is_optional, "'%s' must be a list, not None", slot->name) ||
            !RUSH_REQUIRE(length <= call->inputs.count - input, "the argument '%s' is missing", slot->name))
            return NULL;
        for (int64_t i = 0; i < length && check_input(slot, call->inputs.items[input]); i++) slots[input++] = slot;
    }
    (void)RUSH_REQUIRE(input == call->inputs.count && list >= call->lengths.count,
                       "there are more arguments than its schema has");
    return rush_pending() ? NULL : slots;
}

int rush_fixed_result_count(const rush_custom_schema *schema) {
    for (int i = 0; i < schema->n_results; i++) {
        if (schema->results[i].is_list || schema->results[i].is_optional) return -1;
    }
    return schema->n_results;
}
