/* Making untrusted bytes safe to print. Results are the caller's to free. */
#pragma once

/* Valid UTF-8: each byte that belongs to no character becomes U+FFFD. */
char *text_valid_utf8(const char *bytes);

/* Valid UTF-8 in which control, line-separating and direction-changing characters are escaped. */
char *text_printable(const char *bytes);
