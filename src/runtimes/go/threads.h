/* The threads that run goroutines in a live process, from runtime.allm, with their run queues. */
#pragma once

#include "runtimes/go/view.h"
#include "runtimes/listing.h"

void go_threads_list(const struct go_view *view, struct listing *listing);
