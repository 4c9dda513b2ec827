/* What each folder here provides to code that knows no architecture. */
#pragma once

#include "target/elf/elf_file.h"

/* Empty functions, for timing a probe. The kernel emulates the first instruction of the first, as
 * it does a USDT site or a call, and has to single-step that of the second. */
void arch_emulated_mark(void);
void arch_stepped_mark(void);

/* Whether the code at `address` is seen to return, or to jump through the global offset table,
 * with sp and fp untouched. The return address is then where the call left it. */
bool arch_has_no_frame_at(const struct elf_file *file, uint64_t address);
