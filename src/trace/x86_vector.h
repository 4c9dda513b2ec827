/* The functions of vector.h, with SSE2. */
#pragma once

#include <emmintrin.h>
#include <stdint.h>

static inline __m128i vector_load(const char *bytes)
{
    return _mm_loadu_si128((const __m128i *)bytes);
}

static inline uint64_t vector_marks_16(const char *bytes)
{
    __m128i text = vector_load(bytes);

    return (unsigned)_mm_movemask_epi8(_mm_or_si128(_mm_cmpeq_epi8(text, _mm_set1_epi8('=')),
                                                    _mm_cmpeq_epi8(text, _mm_set1_epi8('\n'))));
}

/* A bit for each '=' and newline in the window. */
static inline uint64_t vector_marks(const char *bytes)
{
    return vector_marks_16(bytes) | vector_marks_16(bytes + 16) << 16 |
           vector_marks_16(bytes + 32) << 32 | vector_marks_16(bytes + 48) << 48;
}

/* How many visible ASCII characters come first, up to 32. */
static inline unsigned vector_word_length(const char *bytes)
{
    __m128i space = _mm_set1_epi8(' ');
    uint64_t low = (unsigned)_mm_movemask_epi8(_mm_cmpgt_epi8(vector_load(bytes), space));
    uint64_t high = (unsigned)_mm_movemask_epi8(_mm_cmpgt_epi8(vector_load(bytes + 16), space));

    return __builtin_ctzll(~(low | high << 16));
}

/* How many digits come first, up to 16. */
static inline unsigned vector_digit_count(const char *bytes)
{
    /* There is only a signed comparison, so move the digits to the bottom of its range. */
    __m128i moved = _mm_add_epi8(vector_load(bytes), _mm_set1_epi8(128 - '0'));

    return __builtin_ctz(~_mm_movemask_epi8(_mm_cmplt_epi8(moved, _mm_set1_epi8(-128 + 10))));
}
