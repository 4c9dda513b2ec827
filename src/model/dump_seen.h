/* A dump of a runtime that cannot be listed: the workers and fibers that the books know of. */
#pragma once

#include "model/books.h"
#include "model/dump.h"

void dump_seen(struct dump *dump, const struct books *books);
