/* For a runtime whose fibers cannot be listed: a dump of those that the aggregator has seen. */
#pragma once

#include "model/aggregate/aggregator.h"
#include "model/dump/dump.h"

void dump_seen(struct dump *dump, const struct aggregator *aggregator);
