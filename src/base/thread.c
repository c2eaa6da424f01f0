#include "base/thread.h"

static _Thread_local bool forbidden;

void thread_forbid_blocking(void) {
    forbidden = true;
}

bool thread_may_block(void) {
    return !forbidden;
}

enum status thread_check_may_block(struct error *err) {
    return forbidden ? error_set(err, STATUS_BUSY, "this needs a thread that may wait") : STATUS_OK;
}
