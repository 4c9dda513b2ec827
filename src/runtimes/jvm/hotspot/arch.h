/* The layout of HotSpot's frames. */
#pragma once

#ifdef __x86_64__
#include "runtimes/jvm/hotspot/x86_frame_edges.h"
#endif
