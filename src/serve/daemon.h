/* fiberprof serve. */
#pragma once

#include "capture/session/session.h"
#include "serve/settings.h"

/* Serves until `must_stop`, or until no process is left that could be selected. Each session is
 * started with `options`. */
int daemon_run(const struct serve_settings *settings, const struct session_options *options,
               bool (*must_stop)(void), struct error *error);
