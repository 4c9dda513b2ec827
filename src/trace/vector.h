/* Looking at many bytes at once, in plain C. Include trace/arch.h to get SIMD where there is any.
 */
#pragma once

#include <stdint.h>

#define VECTOR_WINDOW 64 /* how far past their argument these functions read */

static inline uint64_t vector_marks_portable(const char *bytes)
{
    uint64_t marks = 0;

    for (int i = 0; i < VECTOR_WINDOW; i++)
        marks |= (uint64_t)(bytes[i] == '=' || bytes[i] == '\n') << i;
    return marks;
}

static inline unsigned vector_word_length_portable(const char *bytes)
{
    unsigned length = 0;

    while (length < 32 && (signed char)bytes[length] > ' ')
        length++;
    return length;
}

static inline unsigned vector_digit_count_portable(const char *bytes)
{
    unsigned count = 0;

    while (count < 16 && bytes[count] >= '0' && bytes[count] <= '9')
        count++;
    return count;
}
