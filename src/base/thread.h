/* Tells event loops from threads that may wait. */
#pragma once

#include <assert.h>
#include <stdbool.h>

#include "base/error.h"

/* For good: the calling thread waits for no disk, no engine and no other thread. */
void thread_forbid_blocking(void);
bool thread_may_block(void);
/* STATUS_BUSY where it may not. That tells an event loop to give the same work to a worker, so ask
 * before changing anything. */
MUST_CHECK enum status thread_check_may_block(struct error *err);

static inline bool thread_declined(enum status status) {
    return status == STATUS_BUSY && !thread_may_block();
}

/* Comes before a wait. Only sanitized builds check, since a stalled loop is better than none. */
static inline void thread_will_block(void) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    assert(thread_may_block());
#endif
}
