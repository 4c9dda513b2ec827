#pragma once

#include "top/canvas.h"
#include "top/grid.h"

/* Fills the rest of the canvas's rectangle, and scrolls to the cursor. */
void grid_draw(struct grid *grid, struct canvas *canvas);
