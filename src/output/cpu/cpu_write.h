/* Printing a CPU audit. */
#pragma once

#include <stdio.h>

#include "model/cpu_audit.h"

void cpu_write_text(FILE *out, const struct cpu_audit *audit, bool color);
void cpu_write_json(FILE *out, const struct cpu_audit *audit);
