/* A dump of a runtime that cannot be listed: the workers and fibers that the books know of. */
#pragma once

#include "model/dump/dump.h"
#include "model/report/books.h"

void dump_seen(struct dump *dump, const struct books *books);
