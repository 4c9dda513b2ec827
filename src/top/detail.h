/* The page of one fiber. */
#pragma once

#include "top/canvas.h"
#include "top/view.h"

void detail_draw(const struct view *view, struct canvas *canvas);
