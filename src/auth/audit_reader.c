#include "auth/audit_reader.h"

#include <stdlib.h>

#include "auth/audit_files.h"

/* Walks one series backwards. */
struct walk {
    struct audit_listing listing; /* of the files yet to be read */
    struct buffer lines;          /* what is yet to be read of the present one */
    struct arena arena;
    struct audit_record record;
    bool has_record;
};

struct audit_reader {
    struct user user;
    struct walk walks[AUDIT_SERIES_COUNT];
};

enum status audit_reader_create(const struct user *user, struct audit_reader **out,
                                struct error *err) {
    struct audit_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return error_no_memory(err);
    reader->user = *user;
    enum status status = STATUS_OK;
    /* A full disk should not hide what is on it. */
    if (user->role >= ROLE_ADMIN && audit_flush(err) == STATUS_UNAVAILABLE)
        status = STATUS_UNAVAILABLE;
    for (size_t i = 0; !status && user->role >= ROLE_ADMIN && i < AUDIT_SERIES_COUNT; i++)
        status = audit_files_list(audit_settings(), i, &reader->walks[i].listing, err);
    if (status == STATUS_OK)
        *out = reader;
    else
        audit_reader_destroy(reader);
    return status;
}

void audit_reader_destroy(struct audit_reader *reader) {
    for (size_t i = 0; reader && i < AUDIT_SERIES_COUNT; i++) {
        free(reader->walks[i].listing.numbers);
        buffer_free(&reader->walks[i].lines);
        arena_free(&reader->walks[i].arena);
    }
    free(reader);
}

/* Not with memrchr, for each call of which the sanitizers would check the whole file. */
static struct bytes take_last_line(struct buffer *lines) {
    size_t start = lines->size - 1;
    while (start > 0 && lines->data[start - 1] != '\n')
        start--;
    struct bytes line = bytes_of(lines->data + start, lines->size - start);
    lines->size = start;
    return line;
}

static bool read_if_visible(const struct user *user, struct bytes line, struct walk *walk) {
    bool sees_all = user->role == ROLE_SUPERUSER;
    arena_free(&walk->arena);
    if ((!sees_all && !audit_line_is_of_tenant(line, user->tenant)) ||
        !audit_record_parse(line, &walk->arena, &walk->record))
        return false;
    /* A superuser belongs to one tenant, but acts on all. */
    const char *role = walk->record.texts[AUDIT_ROLE];
    return sees_all || (role && strcmp(role, role_name(ROLE_SUPERUSER)) != 0);
}

static enum status advance(struct audit_reader *reader, enum audit_series series,
                           struct error *err) {
    struct walk *walk = &reader->walks[series];
    while (!walk->has_record && (walk->lines.size > 0 || walk->listing.count > 0)) {
        if (walk->lines.size > 0) {
            walk->has_record = read_if_visible(&reader->user, take_last_line(&walk->lines), walk);
            continue;
        }
        uint64_t number = walk->listing.numbers[--walk->listing.count];
        enum status status = audit_files_load(audit_settings(), series, number, &walk->lines, err);
        if (status != STATUS_OK && status != STATUS_NOT_FOUND) /* as when it has been pruned */
            return error_set(err, status, "a file of the audit log cannot be read");
    }
    return STATUS_OK;
}

enum status audit_reader_next(struct audit_reader *reader, const struct audit_record **out,
                              struct error *err) {
    struct walk *latest = NULL;
    for (enum audit_series series = 0; series < AUDIT_SERIES_COUNT; series++) {
        struct walk *walk = &reader->walks[series];
        if (advance(reader, series, err))
            return error_status(err);
        if (walk->has_record && (!latest || walk->record.time > latest->record.time))
            latest = walk;
    }
    if (latest)
        latest->has_record = false;
    *out = latest ? &latest->record : NULL;
    return STATUS_OK;
}
