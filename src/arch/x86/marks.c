#include "arch/arch.h"

__asm__(".pushsection .text\n"
        ".globl arch_emulated_mark, arch_stepped_mark\n"
        ".type arch_emulated_mark, @function\n"
        ".type arch_stepped_mark, @function\n"
        "arch_emulated_mark: nop; ret\n"
        "arch_stepped_mark: mov %eax, %eax; ret\n"
        ".popsection");
