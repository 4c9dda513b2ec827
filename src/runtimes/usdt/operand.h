/* A USDT operand: a size, "@", and an operand in AT&T syntax, as in -4@-20(%rbp). */
#pragma once

#include "bpf/abi/runtimes/usdt.h"
#include "target/proc/process.h"

/* Symbols are those of `module`. Returns NULL, or why the operand cannot be read. */
const char *usdt_operand_parse(const char *text, const struct module *module,
                               struct usdt_operand *operand);
