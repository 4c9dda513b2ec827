/* A dump of a runtime that cannot be listed: the workers and fibers that the aggregator knows of.
 */
#pragma once

#include "model/dump/dump.h"
#include "model/report/aggregator.h"

void dump_seen(struct dump *dump, const struct aggregator *aggregator);
