/* Every goroutine of a live process, from runtime.allgs. */
#pragma once

#include "runtimes/go/view.h"
#include "runtimes/listing.h"

/* False if the list itself cannot be read. */
bool go_goroutines_list(const struct go_view *view, struct listing *listing);
