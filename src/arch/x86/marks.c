#include "arch/x86/marks.h"

__asm__(".pushsection .text\n"
        ".globl x86_emulated_mark, x86_stepped_mark\n"
        ".type x86_emulated_mark, @function\n"
        ".type x86_stepped_mark, @function\n"
        "x86_emulated_mark: nop; ret\n"
        "x86_stepped_mark: mov %eax, %eax; ret\n"
        ".popsection");
