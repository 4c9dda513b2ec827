/* What each instruction does in an emulation. The emulation itself keeps the memory and the paths.
 */
#pragma once

#include "runtimes/tokio/x86_emulator.h"

/* Takes the current path over one instruction. False if there is none where it stands. */
bool emulator_run_instruction(struct emulator *emulator);

/* What that needs of the emulation. */

/* Unlike every value so far. */
struct emulated_value emulator_unknown(struct emulator *emulator);

/* `kept` has a bit for each enum x86_register to spare. */
void emulator_forget_registers(struct emulator *emulator, unsigned kept);

static inline uint64_t emulator_mask(unsigned size)
{
    return size >= sizeof(uint64_t) ? UINT64_MAX : (1ULL << 8 * size) - 1;
}
