/* The patterns by which clients narrow a listing: % is any run of characters, and _ is any one. A
 * backslash before either, or before another, makes it plain. As in names, ASCII case is ignored.
 */
#pragma once

#include "protocols/flight/request.h"

enum {
    PATTERN_MAX_SIZE = 4096
};

/* Both are UTF-8. A NULL pattern matches everything. Takes at most the product of their lengths. */
bool pattern_matches(const char *pattern, const char *name);
/* Of catalog.schema.table. */
bool pattern_matches_table(const char *pattern, const char *catalog, const char *schema,
                           const char *table);

/* A command's optional pattern or name, in the call's arena; NULL if it is absent. */
MUST_CHECK enum status pattern_read(const struct request *request, bool present,
                                    ProtobufCBinaryData field, const char *what, const char **out,
                                    struct error *err);
#define PATTERN_READ(request, message, field, out, err) \
    pattern_read(request, (message)->has_##field, (message)->field, #field, out, err)
