#include "base/random.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

void random_fill(void *out, size_t size) {
    for (uint8_t *at = out; size > 0;) {
        ssize_t got = getrandom(at, size, 0);
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            abort(); /* only on kernels before 3.17; going on would mean guessable keys */
        at += got;
        size -= (size_t)got;
    }
}

void random_uuid(char out[UUID_TEXT_SIZE]) {
    uint16_t w[8];
    random_fill(w, sizeof w);
    (void)snprintf(out, UUID_TEXT_SIZE, "%04x%04x-%04x-4%03x-%04x-%04x%04x%04x", w[0], w[1], w[2],
                   w[3] & 0xFFF, 0x8000 | (w[4] & 0x3FFF), w[5], w[6], w[7]);
}
