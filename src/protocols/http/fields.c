#include "protocols/http/fields.h"

#include <strings.h>

#include "base/quote.h"
#include "base/utf8.h"

/* Takes what precedes the first `separator`, or everything, off *rest. Tells whether it was there.
 */
bool target_cut(struct bytes *rest, char separator, struct bytes *front) {
    const uint8_t *found = rest->size > 0 ? memchr(rest->data, separator, rest->size) : NULL;
    *front = bytes_of(rest->data, found ? (size_t)(found - rest->data) : rest->size);
    *rest = found ? bytes_of(found + 1, rest->size - front->size - 1) : bytes_of("", 0);
    return found != NULL;
}

/* ---- The target. ---- */

struct target target_split(const char *text) {
    const char *authority = text[0] == '/' ? NULL : strstr(text, "://");
    if (authority)
        text = authority + 3 + strcspn(authority + 3, "/?");
    struct target target = {.query = bytes_of_string(text)};
    target_cut(&target.query, '?', &target.path);
    return target;
}

bool target_strip(struct bytes *path, const char *prefix) {
    size_t size = strlen(prefix);
    if (path->size < size || memcmp(path->data, prefix, size) != 0)
        return false;
    *path = bytes_of(path->data + size, path->size - size);
    return true;
}

/* `plus` is what a plus sign stands for. */
static enum status decode(struct bytes text, char plus, struct arena *arena, const char **out,
                          struct error *err) {
    char *decoded = arena_alloc(arena, text.size + 1, 1);
    if (!decoded)
        return error_no_memory(err);
    size_t size = 0;
    for (struct reader r = reader_of(text); r.left > 0;) {
        int c = (int)read_le(&r, 1);
        if (c == '%') {
            int high = hex_digit_value((uint8_t)read_le(&r, 1));
            int low = hex_digit_value((uint8_t)read_le(&r, 1));
            if (high < 0 || low < 0)
                return error_set(err, STATUS_MALFORMED,
                                 "\"%.*s\" in the URL has a broken %% escape", BYTES_ARG(text));
            c = high << 4 | low;
        } else if (c == '+') {
            c = (uint8_t)plus;
        }
        decoded[size++] = (char)c;
    }
    if (strlen(decoded) != size || !utf8_is_valid(bytes_of(decoded, size)))
        return error_set(err, STATUS_MALFORMED, "\"%.*s\" in the URL is not UTF-8 text",
                         BYTES_ARG(text));
    *out = decoded;
    return STATUS_OK;
}

enum status target_decode(struct bytes segment, struct arena *arena, const char **out,
                          struct error *err) {
    return decode(segment, '+', arena, out, err);
}

enum status target_table(struct bytes path, struct arena *arena, struct ingest_target *out,
                         struct error *err) {
    struct bytes rest = path, catalog, table, first;
    out->catalog = out->schema = out->table = NULL;
    if (target_strip(&rest, TOKEN_INGEST_PATH_PREFIX) ||
        target_strip(&rest, TOKEN_STREAM_PATH_PREFIX))
        return STATUS_OK;
    bool reads = target_strip(&rest, STREAM_PATH_PREFIX);
    bool prefixed = reads || target_strip(&rest, INGEST_PATH_PREFIX);
    target_cut(&rest, '/', &catalog);
    bool deeper = target_cut(&rest, '/', &table);
    bool qualified = target_cut(&table, '.', &first);
    if (!qualified)
        table = first;
    if (!prefixed || deeper || catalog.size == 0 || first.size == 0 || table.size == 0)
        return error_set(err, STATUS_NOT_FOUND, "the path must be %s{catalog}/{table}",
                         reads ? STREAM_PATH_PREFIX : INGEST_PATH_PREFIX);
    if (decode(catalog, '+', arena, &out->catalog, err) ||
        (qualified && decode(first, '+', arena, &out->schema, err)))
        return error_status(err);
    return decode(table, '+', arena, &out->table, err);
}

enum status target_next_parameter(struct bytes *query, struct arena *arena, struct bytes *name,
                                  const char **value, struct error *err) {
    struct bytes pair;
    target_cut(query, '&', &pair);
    target_cut(&pair, '=', name);
    return decode(pair, ' ', arena, value, err);
}

enum status target_parameters(struct bytes query, const char *const *names, const char **values,
                              size_t count, struct arena *arena, struct error *err) {
    for (size_t i = 0; i < count; i++)
        values[i] = NULL;
    while (query.size > 0) {
        struct bytes value, name;
        target_cut(&query, '&', &value);
        if (value.size == 0)
            continue;
        target_cut(&value, '=', &name);
        size_t i = 0;
        while (i < count && !bytes_is(name, names[i]))
            i++;
        if (i == count || values[i])
            return error_set(err, STATUS_INVALID, "the URL parameter \"%.*s\" is %s",
                             BYTES_ARG(name), i == count ? "unknown" : "repeated");
        if (decode(value, ' ', arena, &values[i], err))
            return error_status(err);
    }
    return STATUS_OK;
}

/* ---- Media types (RFC 9110, 12.5.1). ---- */

bool media_is(const char *header, const char *type) {
    struct bytes rest = bytes_of_string(header ? header : ""), name;
    target_cut(&rest, ';', &name);
    return bytes_is_nocase(bytes_trim(name), type);
}

enum match {
    MATCH_NONE,
    MATCH_ANY,
    MATCH_FAMILY,
    MATCH_EXACT,
    MATCH_KINDS
};

static enum match match_range(struct bytes range, const char *offer) {
    if (bytes_is_nocase(range, offer))
        return MATCH_EXACT;
    if (bytes_is(range, "*/*"))
        return MATCH_ANY;
    size_t family = strcspn(offer, "/") + 1;
    return range.size == family + 1 && range.data[family] == '*' &&
                   strncasecmp((const char *)range.data, offer, family) == 0
               ? MATCH_FAMILY
               : MATCH_NONE;
}

/* The q parameter, in thousandths. */
static int weight_of(struct bytes parameters) {
    while (parameters.size > 0) {
        struct bytes value, name, units;
        target_cut(&parameters, ';', &value);
        target_cut(&value, '=', &name);
        if (!bytes_is_nocase(bytes_trim(name), "q"))
            continue;
        value = bytes_trim(value);
        target_cut(&value, '.', &units);
        if (units.size > 0 && !bytes_is(units, "0"))
            break;
        int weight = 0;
        for (size_t i = 0; i < 3; i++)
            weight = 10 * weight +
                     (i < value.size && ascii_is_digit(value.data[i]) ? value.data[i] - '0' : 0);
        return weight;
    }
    return 1000;
}

/* By the most specific range that covers the offer; 0 if it is not acceptable. */
static int score_offer(struct bytes accept, const char *offer) {
    enum match best = MATCH_NONE;
    int weight = 0;
    while (accept.size > 0) {
        struct bytes parameters, range;
        target_cut(&accept, ',', &parameters);
        target_cut(&parameters, ';', &range);
        enum match match = match_range(bytes_trim(range), offer);
        if (match > best) {
            best = match;
            weight = weight_of(parameters);
        }
    }
    return weight > 0 ? weight * MATCH_KINDS + (int)best : 0;
}

int media_choose(const char *accept, const char *const *offers, size_t count) {
    int chosen = -1, best = 0;
    for (size_t i = 0; i < count; i++) {
        int score = score_offer(bytes_of_string(accept && *accept ? accept : "*/*"), offers[i]);
        if (score > best) {
            best = score;
            chosen = (int)i;
        }
    }
    return chosen;
}

struct bytes media_parameter(const char *header, const char *name) {
    struct bytes rest = bytes_of_string(header), value, key;
    for (bool more = target_cut(&rest, ';', &value); more;) {
        more = target_cut(&rest, ';', &value);
        if (!target_cut(&value, '=', &key) || !bytes_is_nocase(bytes_trim(key), name))
            continue;
        value = bytes_trim(value);
        return value.size >= 2 && value.data[0] == '"' ? bytes_of(value.data + 1, value.size - 2)
                                                       : value;
    }
    return bytes_of("", 0);
}
