/* The pages that are mostly words: the findings and the help. */
#pragma once

#include "model/report/snapshot.h"
#include "top/canvas.h"

/* On one line, for the foot of the screen. */
void pages_draw_finding(const struct snapshot *snapshot, const struct finding *finding,
                        struct canvas *canvas);

/* In full, with the advice. */
void pages_draw_findings(const struct snapshot *snapshot, struct canvas *canvas);

void pages_draw_help(struct canvas *canvas);
