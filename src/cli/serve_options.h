/* The options that only `serve` has, for the grammar. */
#pragma once

#include "cli/options.h"

int serve_options_add_pid(struct options *options, const char *value, struct error *error);
int serve_options_add_name(struct options *options, const char *value, struct error *error);
int serve_options_add_cgroup(struct options *options, const char *value, struct error *error);
int serve_options_add_host(struct options *options, const char *value, struct error *error);
int serve_options_set_listen(struct options *options, const char *value, struct error *error);
int serve_options_set_max_groups(struct options *options, const char *value, struct error *error);
