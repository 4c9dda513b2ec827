/* What makes a group, as an adapter's BPF half hands it to its user-space half. */
#pragma once

#include <linux/types.h>

#define GROUP_TEXT_MAX 96

/* Either an address for user space to name, or the name itself. With neither, it is unnamed. */
struct group_key {
    __u64 address;
    char text[GROUP_TEXT_MAX]; /* padded with zeros */
};
