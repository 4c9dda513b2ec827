/* A bounded queue of numbers between fibers. A zeroed channel is open and empty. */
#pragma once

#include <stdbool.h>

#include "fiber.h"

#define CHANNEL_CAPACITY 4

struct channel {
    pthread_mutex_t lock;
    long values[CHANNEL_CAPACITY];
    size_t sent, received;
    bool is_closed;
    struct fiber_list senders, receivers; /* parked */
};

/* Parks the fiber while the channel is full. False once it is closed. */
bool channel_send(struct channel *channel, long value);

/* Parks the fiber while the channel is empty. False once it is closed and empty. */
bool channel_receive(struct channel *channel, long *value);

void channel_close(struct channel *channel);
