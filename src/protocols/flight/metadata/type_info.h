/* The types that a table's column can have, in the terms of ODBC and JDBC. */
#pragma once

#include "columnar/type.h"

enum {
    TYPE_INFO_NONE = -1
};

struct type_info {
    enum type_id id;
    int32_t xdbc;
    int32_t size;  /* digits, bits of a mantissa, bytes, or characters when spelled */
    int32_t scale; /* the greatest */
};

/* NULL for a nested type, or one that no lasting table has. */
const struct type_info *type_info_find(enum type_id id);

static inline bool type_info_is_text(enum type_id id) {
    return id == TYPE_VARCHAR || id == TYPE_JSON;
}
