/* The findings of a text report. */
#pragma once

#include <stdio.h>

#include "model/report/snapshot.h"

/* Only a summary has the advice. */
void findings_text_write(FILE *out, const struct snapshot *snapshot, bool color);
