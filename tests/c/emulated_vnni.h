// AVX-VNNI on a CPU that lacks it: VPDPBUSD traps, and the handler does its work on the saved registers.
#pragma once

#include <stdbool.h>
#include <stdint.h>

static int64_t emulated_instructions;

#if defined(__x86_64__) && defined(__linux__)
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

// A byte of a register in the XSAVE area, which keeps the two halves apart.
static uint8_t *saved_byte(uint8_t *area, int reg, int i) { return area + (i < 16 ? 160 : 576) + 16 * reg + i % 16; }

// VEX.256.66.0F38.W0 50 /r, with three registers.
static void emulate_vpdpbusd(int signal, siginfo_t *info, void *context) {
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    const uint8_t *code = (const uint8_t *)machine->gregs[REG_RIP];
    if (code[0] != 0xc4 || (code[1] & 31) != 2 || (code[2] & 0x87) != 5 || code[3] != 0x50 || code[4] < 0xc0) abort();
    const int sum = (code[4] >> 3 & 7) | (~code[1] >> 4 & 8), a = ~code[2] >> 3 & 15;
    const int b = (code[4] & 7) | (~code[1] >> 2 & 8);
    uint8_t *area = (uint8_t *)machine->fpregs;
    for (int half = 0; half < 2; half++) {  // halves that are all zero need not have been saved
        if (!(area[512] & 2 << half)) memset(saved_byte(area, 0, 16 * half), 0, 256);
        area[512] |= 2 << half;
    }
    for (int lane = 0; lane < 32; lane += 4) {
        int32_t total;
        memcpy(&total, saved_byte(area, sum, lane), sizeof total);
        for (int i = lane; i < lane + 4; i++) total += *saved_byte(area, a, i) * (int8_t)*saved_byte(area, b, i);
        memcpy(saved_byte(area, sum, lane), &total, sizeof total);
    }
    machine->gregs[REG_RIP] += 5;
    emulated_instructions++;
}

static bool emulate_vnni(void) {
    return sigaction(SIGILL, &(struct sigaction){.sa_sigaction = emulate_vpdpbusd, .sa_flags = SA_SIGINFO}, NULL) == 0;
}
#else
static bool emulate_vnni(void) { return false; }
#endif
