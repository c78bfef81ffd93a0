// What the functions of emitted code return. The numbers are public.
#pragma once

enum {
    RUSH_STATUS_BAD_VALUE = 1,
    RUSH_STATUS_REFUSED,
    RUSH_STATUS_TOO_MANY_TURNS,
    RUSH_STATUS_NO_FILE,
    RUSH_STATUS_NOT_WEIGHTS,
    RUSH_STATUS_NEWER_VERSION,
    RUSH_STATUS_OTHER_MODEL,
    RUSH_STATUS_CUT_SHORT,
    RUSH_STATUS_TOO_LONG,
    RUSH_STATUS_DAMAGED,
    RUSH_STATUS_NO_MEMORY,
    RUSH_STATUS_MISALIGNED,
};

static inline const char *rush_status_text(int status) {
    switch (status) {
        case 0: return "no error";
        case RUSH_STATUS_BAD_VALUE: return "an index, an integer divisor or a probability is out of range";
        case RUSH_STATUS_REFUSED: return "the sizes are out of range, or the model raises an error for them";
        case RUSH_STATUS_TOO_MANY_TURNS: return "a while_loop takes more turns than it was emitted for";
        case RUSH_STATUS_NO_FILE: return "the weights file can't be opened or read";
        case RUSH_STATUS_NOT_WEIGHTS: return "this is not a Rushlight weights file";
        case RUSH_STATUS_NEWER_VERSION: return "the weights file has a newer format than this code reads";
        case RUSH_STATUS_OTHER_MODEL: return "the weights file was written for another model, or with other options";
        case RUSH_STATUS_CUT_SHORT: return "the weights file is cut short";
        case RUSH_STATUS_TOO_LONG: return "the weights file has bytes after its end";
        case RUSH_STATUS_DAMAGED: return "the weights file is damaged: its checksum does not match";
        case RUSH_STATUS_NO_MEMORY: return "out of memory";
        case RUSH_STATUS_MISALIGNED: return "the weights' address is not a multiple of 16";
        default: return "this is no status";
    }
}
