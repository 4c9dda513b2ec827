/* A bar for each worker: how its time divides into fibers, gaps, the scheduler and idling. */
#pragma once

#include "model/report/snapshot.h"
#include "top/canvas.h"

/* Takes no more of the canvas's lines than it needs. With many workers, the bars stand side by
 * side; with too many, only the busiest have one. */
void bars_draw(const struct snapshot *snapshot, struct canvas *canvas);
