/* The pages that are mostly words: the findings and the help. */
#pragma once

#include "model/report/snapshot.h"
#include "top/pen.h"

/* On one line, for the foot of the screen. */
void pages_draw_finding(const struct snapshot *snapshot, const struct finding *finding,
                        struct pen *pen);

/* In full, with the advice. */
void pages_draw_findings(const struct snapshot *snapshot, struct pen *pen);

void pages_draw_help(struct pen *pen);
