/* Changing a field and all that is nested in it, whose children it only borrows. */
#pragma once

#include "columnar/type.h"

/* Calls `change` for the field and then for each below it, in copies that the arena holds. False
 * without memory. */
MUST_CHECK bool retype_field(struct field *field, void (*change)(struct field *field),
                             struct arena *arena);
