/* The messages that a server sends. Failure to allocate sticks in the buffer. Any thread. */
#pragma once

#include "columnar/type.h"

struct column_origin;

enum server_message {
    SERVER_PARSE_COMPLETE = '1',
    SERVER_BIND_COMPLETE = '2',
    SERVER_CLOSE_COMPLETE = '3',
    SERVER_COMMAND_COMPLETE = 'C',
    SERVER_DATA_ROW = 'D',
    SERVER_ERROR = 'E',
    SERVER_COPY_IN = 'G',
    SERVER_COPY_OUT = 'H',
    SERVER_EMPTY_QUERY = 'I',
    SERVER_KEY_DATA = 'K',
    SERVER_NOTICE = 'N',
    SERVER_AUTHENTICATION = 'R',
    SERVER_PARAMETER_STATUS = 'S',
    SERVER_ROW_DESCRIPTION = 'T',
    SERVER_READY = 'Z',
    SERVER_COPY_DONE = 'c',
    SERVER_COPY_DATA = 'd',
    SERVER_NO_DATA = 'n',
    SERVER_SUSPENDED = 's',
    SERVER_PARAMETER_DESCRIPTION = 't',
    SERVER_NEGOTIATE_VERSION = 'v',
};

enum {
    MESSAGE_HEADER_SIZE = 5 /* a type, and a length that counts itself */
};

/* The body goes between the two; message_end takes what message_begin returned. */
static inline size_t message_begin(struct buffer *out, enum server_message type) {
    size_t start = out->size;
    buffer_add_le(out, type, MESSAGE_HEADER_SIZE);
    return start;
}
static inline void message_end(struct buffer *out, size_t start) {
    buffer_set_be(out, start + 1, out->size - start - 1, 4);
}
/* With its terminator. */
static inline void message_add_string(struct buffer *out, const char *string) {
    buffer_add(out, string, strlen(string) + 1);
}

void message_empty(struct buffer *out, enum server_message type);
/* `position` counts the query's characters from 1, and is 0 if unknown. */
void message_error(struct buffer *out, const char *sqlstate, const char *text, size_t position);
void message_fatal(struct buffer *out, const char *sqlstate, const char *text);
/* A NOTICE if the cause is none, or what IF NOT EXISTS excuses; else a WARNING. */
void message_notice(struct buffer *out, enum status cause, const char *text);
/* `origins` and `binary` have an element for each column, or are NULL: unknown, and text. */
void message_row_description(struct buffer *out, const struct schema *columns,
                             const struct column_origin *origins, const bool *binary);
void message_copy_response(struct buffer *out, enum server_message type, size_t columns,
                           bool binary);
/* Adds the count to those commands whose tag has one. */
void message_command_complete(struct buffer *out, const char *command, uint64_t rows);

const char *sqlstate_of(enum status status);
