/*
 * The occupied stretches of one timeline track, in bounded memory. Every span passes through here
 * before it is drawn, so spans nest whatever the trace holds.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LANE_SPANS 32
#define LANE_PINS 24

struct span {
    int64_t start_ns, end_ns;
};

/* A zeroed lane is empty. */
struct lane {
    int64_t floor_ns; /* nothing more may be drawn before this */
    size_t span_count, pin_count;
    struct span spans[LANE_SPANS]; /* disjoint and in order; neighbours merge to make room */
    int64_t pins_ns[LANE_PINS];
};

/* Shortens `span` until it encloses or avoids each earlier one. False if nothing is left. */
bool lane_fit(struct lane *lane, struct span *span);

/* Announces that a span will start here, so that no merge covers the place meanwhile. */
void lane_pin(struct lane *lane, int64_t t_ns);
void lane_unpin(struct lane *lane, int64_t t_ns);

/* Forgets what ended by `t_ns`, and refuses later spans that reach back before it. */
void lane_settle(struct lane *lane, int64_t t_ns);
