/* Functions that do nothing, with a known first instruction to put a probe on. */
#pragma once

/* The kernel emulates this one's, as it does a USDT site or a call. */
void arch_emulated_mark(void);

/* It has to single-step this one's. */
void arch_stepped_mark(void);
