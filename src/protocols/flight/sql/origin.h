/* What a call says about the session that it wants. A plain value. Nothing blocks. */
#pragma once

#include "protocols/flight/request.h"
#include "sql/sharing/outlook.h"

enum origin_kind {
    ORIGIN_NONE,
    ORIGIN_LOGIN, /* a Handshake's token */
    ORIGIN_COOKIE,
    ORIGIN_TRANSACTION, /* no call's: a session that was made for one transaction */
};

/* As a client holds it. */
struct transaction_id {
    uint64_t key;    /* of its dialog */
    uint64_t serial; /* 0 for none */
};

struct origin {
    enum origin_kind kind;
    uint64_t key;
    bool is_new;                      /* the cookie is being issued by this call */
    bool is_inherited;                /* the login is older than this run of the server */
    char database[CATALOG_NAME_SIZE]; /* the header, or empty */
    struct transaction_id transaction;
    bool joins;   /* see BORROW_TO_JOIN */
    bool follows; /* once that has ended, its session's next one stands for it */
};

/* `transaction` is a command's transaction_id, or empty. */
MUST_CHECK enum status origin_of(const struct request *request, struct bytes transaction,
                                 struct origin *out, struct error *err);
/* Gives an origin of no kind a cookie, and sends that. */
void origin_issue_cookie(struct origin *origin, struct call *call);
void origin_withdraw_cookie(struct call *call);

/* Random, and never 0. */
uint64_t origin_new_key(void);
MUST_CHECK enum status origin_refuse_transaction(struct error *err);
