/* Every call checks its credentials and gives a token for them, which leaves little to do here. */
#include "protocols/flight/methods.h"
#include "protocols/flight/request.h"

/* C++ sends no message, reads none, and fails if the call ends before its own side has. Others
 * send one and wait for its answer. */
static enum call_next answer(struct call *call, void *state, struct error *err) {
    (void)state, (void)err;
    struct grpc_message *message = call_receive(call);
    if (!message)
        return call_input_ended(call) || call_is_stopping(call) ? CALL_DONE : CALL_WAIT;
    call_discard(call, message);
    call_reply(call, &((Pb__Empty)PB__EMPTY__INIT).base);
    return CALL_AGAIN;
}

enum status method_handshake(struct grpc_service *service, struct call *call, struct bytes first,
                             struct error *err) {
    (void)service, (void)first, (void)err;
    static const struct call_job job = {.step = answer};
    call_attach(call, &job, NULL, WORK_INGEST);
    return STATUS_OK;
}
