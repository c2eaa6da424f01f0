/* Base64 with the standard alphabet and padding (RFC 4648, section 4). */
#pragma once

#include "base/buffer.h"

void base64_encode(struct buffer *out, struct bytes data);

/* Appends what `text` spells. False, with nothing appended, unless it is exactly what
 * base64_encode would write and memory sufficed. */
MUST_CHECK bool base64_decode(struct buffer *out, struct bytes text);
