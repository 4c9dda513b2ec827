#include "channel.h"

#include "scheduler.h"

static void wait_in(struct channel *channel, struct fiber_list *line)
{
    fiber_list_push(line, fiber_self());
    fiber_park(FIBERPROF_STOP_CHANNEL, &channel->lock);
    pthread_mutex_lock(&channel->lock);
}

static void unlock_and_wake(struct channel *channel, struct fiber_list *line)
{
    struct fiber *waiter = fiber_list_pop(line);

    pthread_mutex_unlock(&channel->lock);
    if (waiter)
        fiber_wake(waiter);
}

bool channel_send(struct channel *channel, long value)
{
    pthread_mutex_lock(&channel->lock);
    while (!channel->is_closed && channel->sent - channel->received == CHANNEL_CAPACITY)
        wait_in(channel, &channel->senders);

    bool is_open = !channel->is_closed;
    if (is_open)
        channel->values[channel->sent++ % CHANNEL_CAPACITY] = value;
    unlock_and_wake(channel, &channel->receivers);
    return is_open;
}

bool channel_receive(struct channel *channel, long *value)
{
    pthread_mutex_lock(&channel->lock);
    while (!channel->is_closed && channel->sent == channel->received)
        wait_in(channel, &channel->receivers);

    bool has_value = channel->sent != channel->received;
    if (has_value)
        *value = channel->values[channel->received++ % CHANNEL_CAPACITY];
    unlock_and_wake(channel, &channel->senders);
    return has_value;
}

void channel_close(struct channel *channel)
{
    pthread_mutex_lock(&channel->lock);
    channel->is_closed = true;
    for (struct fiber *waiter; (waiter = fiber_list_pop(&channel->senders));)
        fiber_wake(waiter);
    for (struct fiber *waiter; (waiter = fiber_list_pop(&channel->receivers));)
        fiber_wake(waiter);
    pthread_mutex_unlock(&channel->lock);
}
