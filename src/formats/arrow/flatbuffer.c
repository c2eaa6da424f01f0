#include "formats/arrow/flatbuffer.h"

enum {
    VTABLE_HEAD = 4, /* its own size and the table's */
    VTABLE_SLOT = 2,
    WORD = 8,
};

static struct bytes span(struct flat_reader *reader, size_t at, size_t size) {
    struct reader r = reader_of(reader->bytes);
    r.failed = reader->failed;
    read_bytes(&r, at);
    struct bytes found = read_bytes(&r, size);
    reader->failed = r.failed;
    return found;
}

static uint64_t load(struct flat_reader *reader, size_t at, size_t width) {
    struct reader r = reader_of(span(reader, at, width));
    return read_le(&r, width);
}

/* Offsets only point forwards, so nothing can contain itself. */
static size_t follow(struct flat_reader *reader, size_t at) {
    size_t offset = load(reader, at, FLAT_OFFSET_SIZE);
    reader->failed |= offset < FLAT_OFFSET_SIZE;
    return at + offset;
}

static struct flat_table open_table(struct flat_reader *reader, size_t link) {
    size_t at = follow(reader, link);
    size_t vtable = at - (size_t)(int32_t)load(reader, at, FLAT_OFFSET_SIZE);
    size_t vtable_size = load(reader, vtable, VTABLE_SLOT);
    reader->failed |= vtable_size < VTABLE_HEAD;
    struct flat_table table = {
        .reader = reader,
        .at = at,
        .size = load(reader, vtable + VTABLE_SLOT, VTABLE_SLOT),
        .slots = span(reader, vtable + VTABLE_HEAD, vtable_size - VTABLE_HEAD),
    };
    return reader->failed ? (struct flat_table){.reader = reader} : table;
}

/* 0 for an absent field. */
static size_t locate(struct flat_table table, unsigned slot) {
    struct reader r = reader_of(table.slots);
    read_bytes(&r, (size_t)slot * VTABLE_SLOT);
    size_t offset = read_le(&r, VTABLE_SLOT);
    table.reader->failed |= offset != 0 && offset >= table.size;
    return offset == 0 || table.reader->failed ? 0 : table.at + offset;
}

struct flat_table flat_root(struct flat_reader *reader) {
    return open_table(reader, 0);
}

int64_t flat_integer(struct flat_table table, unsigned slot, size_t width, int64_t otherwise) {
    size_t at = locate(table, slot);
    uint64_t sign = UINT64_C(1) << (8 * width - 1);
    return at ? (int64_t)((load(table.reader, at, width) ^ sign) - sign) : otherwise;
}

struct flat_table flat_child(struct flat_table table, unsigned slot) {
    size_t at = locate(table, slot);
    return at ? open_table(table.reader, at) : (struct flat_table){.reader = table.reader};
}

struct flat_vector flat_vector(struct flat_table table, unsigned slot, size_t element_size) {
    struct flat_vector vector = {.reader = table.reader};
    size_t at = locate(table, slot);
    if (at) {
        at = follow(table.reader, at);
        vector.at = at + FLAT_OFFSET_SIZE;
        size_t size = load(table.reader, at, FLAT_OFFSET_SIZE) * element_size;
        vector.count = span(table.reader, vector.at, size).size / element_size;
    }
    return vector;
}

struct bytes flat_string(struct flat_table table, unsigned slot) {
    struct flat_vector vector = flat_vector(table, slot, 1);
    return span(table.reader, vector.at, vector.count);
}

struct flat_table flat_table_at(struct flat_vector tables, size_t index) {
    tables.reader->failed |= index >= tables.count;
    return open_table(tables.reader, tables.at + index * FLAT_OFFSET_SIZE);
}

int64_t flat_word_at(struct flat_vector vector, size_t index) {
    return (int64_t)load(vector.reader, vector.at + index * WORD, WORD);
}

/* Pads until `ahead` more bytes would end on a word's boundary. */
static void pad(struct flat_writer *w, size_t ahead) {
    size_t end = w->out->size - w->start + ahead;
    buffer_add_zeros(w->out, align_up(end, WORD) - end);
}

static void point_here(struct flat_writer *w, size_t link) {
    buffer_set_le(w->out, link, w->out->size - link, FLAT_OFFSET_SIZE);
}

struct flat_writer flat_start(struct buffer *out) {
    struct flat_writer w = {out, out->size};
    buffer_add_zeros(out, FLAT_OFFSET_SIZE);
    return w;
}

size_t flat_write_table(struct flat_writer *w, size_t link, const int64_t *slots, size_t count) {
    size_t vtable_size = VTABLE_HEAD + count * VTABLE_SLOT;
    pad(w, vtable_size);
    buffer_add_le(w->out, vtable_size, VTABLE_SLOT);
    buffer_add_le(w->out, flat_slot(0, count), VTABLE_SLOT);
    for (size_t i = 0; i < count; i++)
        buffer_add_le(w->out, slots[i] == FLAT_ABSENT ? 0 : flat_slot(0, i), VTABLE_SLOT);
    size_t table = w->out->size;
    point_here(w, link);
    buffer_add_le(w->out, vtable_size, WORD);
    buffer_add(w->out, slots, count * sizeof *slots);
    return table;
}

static void start_vector(struct flat_writer *w, size_t link, size_t count) {
    pad(w, FLAT_OFFSET_SIZE);
    point_here(w, link);
    buffer_add_le(w->out, count, FLAT_OFFSET_SIZE);
}

void flat_write_string(struct flat_writer *w, size_t link, const char *text) {
    start_vector(w, link, strlen(text));
    buffer_add(w->out, text, strlen(text) + 1);
}

size_t flat_write_links(struct flat_writer *w, size_t link, size_t count) {
    start_vector(w, link, count);
    size_t first = w->out->size;
    buffer_add_zeros(w->out, count * FLAT_OFFSET_SIZE);
    return first;
}

void flat_write_structs(struct flat_writer *w, size_t link, size_t count, struct bytes contents) {
    start_vector(w, link, count);
    buffer_add_bytes(w->out, contents);
}

size_t flat_finish(struct flat_writer *w) {
    pad(w, 0);
    return w->out->size - w->start;
}
