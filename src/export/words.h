// The words of a Program's text that stand for enumerations.
#pragma once

static const char *const rush_slot_words[] = {"parameter", "buffer", "constant", "input"};
static const char *const rush_format_words[] = {"preserve_format", "contiguous_format", "channels_last",
                                                "channels_last_3d"};
