/* Binary COPY: a header, then rows of a field count and fields behind their lengths, then a count
 * of -1. Nothing names the fields' types, so they are those that a query would report. */
#include <assert.h>
#include <stdlib.h>

#include "protocols/pgwire/copy_reader_internal.h"
#include "protocols/pgwire/decode.h"

enum {
    HEADER_SIZE = sizeof COPY_BINARY_SIGNATURE + 4 + 4,
    MAX_EXTENSION_SIZE = 65536,
};

static void expect(struct copy_binary_state *state, enum copy_binary_step step, size_t size) {
    state->step = step;
    state->wanted = size;
}

enum status copy_binary_begin(struct copy_reader *reader, struct error *err) {
    const struct schema *columns = reader->config.columns;
    struct copy_binary_state *state = &reader->binary;
    if (!(state->types = calloc(columns->count, sizeof *state->types)))
        return error_no_memory(err);
    for (size_t i = 0; i < columns->count; i++)
        state->types[i] = pg_type_of(&columns->fields[i].type);
    expect(state, COPY_AT_HEADER, HEADER_SIZE);
    return STATUS_OK;
}

static enum status read_header(struct copy_binary_state *state, struct reader *r,
                               struct error *err) {
    struct bytes signature = bytes_of(COPY_BINARY_SIGNATURE, sizeof COPY_BINARY_SIGNATURE);
    if (!bytes_equal(read_bytes(r, signature.size), signature))
        return error_set(err, STATUS_MALFORMED, "the data lacks the signature of binary COPY");
    if (read_be(r, 4) >> 16 != 0) /* the low flags are those that a reader may ignore */
        return error_set(err, STATUS_MALFORMED, "the binary COPY header has unknown flags");
    size_t extension = read_be(r, 4);
    if (extension > MAX_EXTENSION_SIZE)
        return error_set(err, STATUS_MALFORMED, "the binary COPY header has an invalid length");
    expect(state, COPY_AT_EXTENSION, extension);
    return STATUS_OK;
}

static enum status begin_row(struct copy_reader *reader, int16_t fields, struct error *err) {
    size_t columns = reader->config.columns->count;
    if (fields == -1)
        reader->ended = true;
    else if ((size_t)fields != columns)
        return copy_refuse(reader, err, STATUS_MALFORMED, "the row has %d fields, not %zu", fields,
                           columns);
    reader->binary.column = reader->binary.row_size = 0;
    expect(&reader->binary, COPY_AT_LENGTH, 4);
    return STATUS_OK;
}

static enum status end_field(struct copy_reader *reader, struct error *err) {
    struct copy_binary_state *state = &reader->binary;
    if (++state->column < reader->config.columns->count) {
        expect(state, COPY_AT_LENGTH, 4);
        return STATUS_OK;
    }
    expect(state, COPY_AT_ROW, 2);
    reader->line++;
    return copy_end_row(reader, state->row_size, err);
}

static enum status begin_field(struct copy_reader *reader, int32_t size, struct error *err) {
    struct copy_binary_state *state = &reader->binary;
    state->row_size += 4;
    if (size == -1) {
        builder_add_null(&reader->builder.columns[state->column]);
        return end_field(reader, err);
    }
    if (size < 0) {
        error_format(err, STATUS_MALFORMED, "invalid field length %d", size);
        return copy_blame_column(reader, state->column, err);
    }
    state->row_size += (size_t)size;
    expect(state, COPY_AT_FIELD, (size_t)size);
    return copy_check_row_size(reader, state->row_size, err);
}

static enum status take_step(struct copy_reader *reader, struct bytes piece, struct error *err) {
    struct copy_binary_state *state = &reader->binary;
    struct reader r = reader_of(piece);
    switch (state->step) {
    case COPY_AT_HEADER:
        return read_header(state, &r, err);
    case COPY_AT_EXTENSION:
        expect(state, COPY_AT_ROW, 2);
        return STATUS_OK;
    case COPY_AT_ROW:
        return begin_row(reader, (int16_t)read_be(&r, 2), err);
    case COPY_AT_LENGTH:
        return begin_field(reader, (int32_t)read_be(&r, 4), err);
    default:
        if (pg_decode_binary(&reader->builder.columns[state->column], state->types[state->column],
                             piece, err))
            return copy_blame_column(reader, state->column, err);
        return end_field(reader, err);
    }
}

enum status copy_binary_feed(struct copy_reader *reader, struct bytes data, struct error *err) {
    struct buffer *carried = &reader->carried;
    struct reader input = reader_of(data);
    while (!reader->ended) {
        size_t wanted = reader->binary.wanted;
        struct bytes piece = read_bytes(&input, MIN(wanted - carried->size, input.left));
        if (piece.size < wanted) {
            buffer_add_bytes(carried, piece);
            if (carried->size < wanted)
                return buffer_check(carried, err);
            assert(carried->data);
            piece = buffer_bytes(carried);
            carried->size = 0;
        }
        if (take_step(reader, piece, err))
            return error_status(err);
    }
    if (input.left > 0)
        return error_set(err, STATUS_MALFORMED, "COPY data continues after its end marker");
    return STATUS_OK;
}

enum status copy_binary_finish(struct copy_reader *reader, struct error *err) {
    /* PostgreSQL does not insist on the end marker, and some drivers leave it out. */
    if (reader->ended || (reader->binary.step == COPY_AT_ROW && reader->carried.size == 0))
        return STATUS_OK;
    if (reader->binary.step < COPY_AT_ROW)
        return error_set(err, STATUS_MALFORMED, "the data ends before its binary COPY header does");
    return copy_refuse(reader, err, STATUS_MALFORMED, "the data ends within the row");
}
