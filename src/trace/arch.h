/* The fastest form of the functions of vector.h. */
#pragma once

#include "trace/vector.h"

#ifdef __SSE2__
#include "trace/x86_vector.h"
#else
#define vector_marks vector_marks_portable
#define vector_word_length vector_word_length_portable
#define vector_digit_count vector_digit_count_portable
#endif
