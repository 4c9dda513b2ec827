/*
 * Folds the ids out of a name that a program gave to a fiber, so that the fibers of one job share a
 * group: "conn-17 reader" becomes "conn-* reader", and "worker-17" becomes "worker".
 * docs/reference.md has the rule. BPF, fiberprof and the JVM agent all compile this file, so that
 * they agree.
 *
 * It takes one character at a time. Each word is written out as it comes, and is taken back at its
 * end if it has turned out to be an id.
 */
#pragma once

#include <stdbool.h>

#include "bpf/abi/group_key.h"
#include "bpf/abi/utf8.h"

/* How many code units of a name are read. Ids take no room in the result. */
#define FOLD_UNITS_MAX 192

/* "log4j2" has one fewer. */
#define FOLD_CHANGES_OF_ID 4
/* So many letters in a row look like English. */
#define FOLD_STEM_MIN 3

#define FOLD_INLINE static inline __attribute__((always_inline))

enum fold_coding {
    FOLD_LATIN1,
    FOLD_UTF16,
    FOLD_UTF8,
};

/* It starts as zeros, but for `coding`. It must stay small: BPF has it on its deepest stack. */
struct fold {
    __u64 part;      /* the end of the word from its last camel hump, in lower case, if it fits */
    __u16 used;      /* where the next byte goes; a long word takes this past the end of the text */
    __u16 surrogate; /* the first of a pair */
    __u8 kept;       /* the length of the result so far, which leaves out last ids and separators */
    __u8 after_id;   /* just past the last `*` */
    __u8 colons;     /* since the last text that was kept */
    __u8 in_uuid;
    __u8 coding;
    __u8 unread; /* the caller's own count of units, in what would be padding */

    /* Of the word under way: a run of ASCII letters and digits. */
    __u8 length, part_length, last_digits;
    __u8 changes; /* between letters and digits, and at camel humps that come too soon */
    __u8 last;
    __u8 has_digit : 1, has_lower_case : 1, is_not_hex : 1;
};

/* Or the compiler would keep copies of its members on the BPF stack. */
typedef volatile struct fold fold_t;

FOLD_INLINE bool fold_is_digit(__u32 c)
{
    return c - '0' < 10;
}

FOLD_INLINE bool fold_is_upper(__u32 c)
{
    return c - 'A' < 26;
}

FOLD_INLINE bool fold_is_separator(__u32 c)
{
    return c == ' ' || c == '#' || c == '-' || c == '.' || c == '/' || c == ':' || c == '=' ||
           c == '@' || c == '_';
}

FOLD_INLINE void fold_put(fold_t *fold, struct group_key *key, __u32 byte)
{
    __u64 at = fold->used++;

    __asm__("" : "+r"(at)); /* so that the verifier sees the bound on the very index */
    if (at < GROUP_TEXT_MAX)
        key->text[at] = (char)byte;
}

FOLD_INLINE void fold_keep(fold_t *fold)
{
    fold->kept = fold->used < GROUP_TEXT_MAX ? fold->used : GROUP_TEXT_MAX;
    fold->colons = fold->in_uuid = 0;
}

/* Nothing but knowing the word tells "sha256" from the 256th "worker". */
FOLD_INLINE bool fold_is_term(fold_t *fold)
{
    static const union {
        char text[8];
        __u64 word;
    } terms[] = {
        {"aes128"},  {"aes256"}, {"amd64"},  {"argon2"}, {"arm64"},  {"base32"},  {"base64"},
        {"blake2"},  {"blake3"}, {"bzip2"},  {"crc32"},  {"ec2"},    {"ed25519"}, {"ext4"},
        {"h2"},      {"h264"},   {"h265"},   {"h3"},     {"http1"},  {"http11"},  {"http2"},
        {"http3"},   {"int32"},  {"int64"},  {"ipv4"},   {"ipv6"},   {"log4j2"},  {"lz4"},
        {"md5"},     {"mp3"},    {"mp4"},    {"oauth2"}, {"pbkdf2"}, {"pop3"},    {"route53"},
        {"s3"},      {"sha1"},   {"sha256"}, {"sha3"},   {"sha384"}, {"sha512"},  {"socks5"},
        {"sqlite3"}, {"tls12"},  {"tls13"},  {"utf16"},  {"utf32"},  {"utf8"},    {"v1"},
        {"v2"},      {"v3"},     {"x509"},   {"x86"},
    };
    __u64 part = fold->part_length <= sizeof fold->part ? fold->part : 0;

#ifdef __bpf__
#pragma clang loop unroll(full)
#endif
    for (unsigned i = 0; i < sizeof terms / sizeof *terms; i++) {
        if (terms[i].word == part)
            return true;
    }
    return false;
}

/* Is the whole word an id? `before` is the character in front of it. */
FOLD_INLINE bool fold_is_id(fold_t *fold, __u32 before)
{
    __u32 length = fold->length;

    /* A random token, such as a ULID. */
    if (fold->is_not_hex)
        return fold->has_digit && fold->changes >= FOLD_CHANGES_OF_ID &&
               4 * fold->changes >= length;
    /* A short word of hex digits may be English, or have a counter: "feed", "db12", "e2e". */
    return length == fold->last_digits || length + fold->has_digit >= 8 ||
           fold->changes >= FOLD_CHANGES_OF_ID ||
           (length >= 4 && fold->changes > (fold->last_digits > 0) && fold->has_digit) ||
           (before == '@' && length + fold->has_digit > 4) || (fold->in_uuid && length == 4) ||
           (fold->after_id > fold->kept && fold->colons + fold->has_digit >= 2 && length <= 4);
}

/* Ids with only separators between them are one, as in a UUID or an address. */
FOLD_INLINE void fold_mark_id(fold_t *fold, struct group_key *key)
{
    if (fold->after_id > fold->kept) {
        fold->used = fold->after_id;
    } else {
        fold_put(fold, key, '*');
        fold->after_id = fold->used;
    }
}

FOLD_INLINE void fold_end_word(fold_t *fold, struct group_key *key)
{
    __u64 before = fold->used - fold->length - 1;
    bool is_term = fold->last_digits && fold_is_term(fold);

    __asm__("" : "+r"(before));
    if (!(is_term && fold->part_length == fold->length) &&
        fold_is_id(fold, before < GROUP_TEXT_MAX ? key->text[before] : 0)) {
        fold->used -= fold->length;
        fold->in_uuid = fold->length == 8 || (fold->in_uuid && fold->length == 4);
        fold_mark_id(fold, key);
    } else if (!is_term && fold->last_digits) {
        fold->used -= fold->last_digits;
        fold_keep(fold);
        if (fold->used < GROUP_TEXT_MAX)
            fold_mark_id(fold, key);
    } else {
        fold_keep(fold);
    }
    fold->part = 0;
    fold->length = fold->part_length = fold->last_digits = fold->changes = 0;
    fold->has_digit = fold->has_lower_case = fold->is_not_hex = 0;
}

FOLD_INLINE void fold_add_to_word(fold_t *fold, struct group_key *key, __u32 c)
{
    bool is_digit = fold_is_digit(c);
    bool is_hump = fold_is_upper(c) && !fold_is_upper(fold->last);

    /* The parts of a word in camel case are longer than those of a random token. */
    if (fold->length &&
        ((is_hump && fold->part_length < FOLD_STEM_MIN) || is_digit != (fold->last_digits > 0)))
        fold->changes++;
    if (is_hump)
        fold->part = fold->part_length = 0;
    fold->part |= (__u64)(c | 0x20) << (8 * fold->part_length++ & 63);
    if (fold->length == 1 && fold->last == '0' && (c | 0x20) == 'x')
        fold->changes = FOLD_CHANGES_OF_ID; /* however short it is */
    else if (!is_digit && (c | 0x20) > 'f')
        fold->is_not_hex = true;
    fold->last_digits = is_digit ? fold->last_digits + 1 : 0;
    fold->has_digit |= is_digit;
    fold->has_lower_case |= c >= 'a';
    fold->length++;
    fold_put(fold, key, c);
}

/* False if there is no room for it. */
FOLD_INLINE bool fold_add_other(fold_t *fold, struct group_key *key, __u32 c)
{
    bool begins_sequence = c >= (fold->coding == FOLD_UTF8 ? 0xc0 : 0x80);

    if (fold->used + (begins_sequence ? UTF8_BYTES_MAX : 1) > GROUP_TEXT_MAX)
        return false;
    if (c >> 10 == 0xd800 >> 10) {
        fold->surrogate = c;
        return true;
    }
    if (c >> 10 == 0xdc00 >> 10)
        c = fold->surrogate ? 0x10000 + ((fold->surrogate & 0x3ff) << 10 | (c & 0x3ff)) : 0xfffd;
    fold->surrogate = 0;

    __u32 bytes = fold->coding == FOLD_UTF8 ? c : utf8_encode(c);
    for (int i = 0; i < UTF8_BYTES_MAX && bytes; i++, bytes >>= 8)
        fold_put(fold, key, bytes);
    if (!fold_is_separator(c))
        fold_keep(fold);
    fold->colons += c == ':';
    fold->in_uuid &= c == '-';
    return true;
}

/* Takes the next code unit, or 0 at the end. False once the name has ended or the text is full.
 * The result is then the first `kept` bytes of the text. */
FOLD_INLINE bool fold_add(fold_t *fold, struct group_key *key, __u32 c)
{
    bool is_in_word = fold_is_digit(c) || (c < 0x80 && fold_is_upper(c & ~0x20U));
    /* As in "Worker17Reader". */
    bool follows_counter = fold_is_upper(c) && fold->has_lower_case && fold->is_not_hex &&
                           fold->last_digits && fold->changes <= 2 &&
                           fold->part_length - fold->last_digits >= FOLD_STEM_MIN;

    if (fold->length && (!is_in_word || follows_counter))
        fold_end_word(fold, key);
    if (!c || (!fold->length && fold->used >= GROUP_TEXT_MAX))
        return false;
    if (!is_in_word)
        return fold_add_other(fold, key, c);
    fold_add_to_word(fold, key, c);
    fold->last = c;
    return true;
}
