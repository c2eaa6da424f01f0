/* Writes users' text into other languages so that it stays text. */
#pragma once

#include "base/buffer.h"

void quote_sql_name(struct buffer *out, const char *name);   /* "a ""b""" */
void quote_sql_string(struct buffer *out, const char *text); /* 'it''s' */
/* Bytes that are not UTF-8 become U+FFFD. */
void quote_json(struct buffer *out, struct bytes text);
/* Two lower-case digits a byte. */
void quote_hex(struct buffer *out, struct bytes bytes);

/* 0 to 15, or -1. */
static inline int hex_digit_value(uint8_t c) {
    if (c >= '0' && c <= '9')
        return c - '0';
    c |= 0x20;
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}
