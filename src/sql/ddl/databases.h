/* Statements about whole databases beyond CREATE and DROP: COMMENT ON DATABASE, and the forms that
 * let scripts written for BoilStream run unchanged. */
#pragma once

#include "columnar/type.h"
#include "sql/syntax/command.h"

struct call;

/* command_database.c. Each starts after its keywords, and leaves the database, its id or its alias
 * in `name` and the description or the new alias in `value`. */
void command_parse_comment_database(struct parser *p, struct command *c);
void command_parse_create_ducklake(struct parser *p, struct command *c);
void command_parse_attach_ducklake(struct parser *p, struct command *c);
void command_parse_detach(struct parser *p, struct command *c);
void command_parse_extension(struct parser *p, struct command *c);
void command_parse_login(struct parser *p, struct command *c);

/* databases.c */
MUST_CHECK enum status run_comment_database(struct call *call, struct error *err);
MUST_CHECK enum status run_create_ducklake(struct call *call, struct error *err);
MUST_CHECK enum status run_attach_ducklake(struct call *call, struct error *err);
MUST_CHECK enum status run_detach(struct call *call, struct error *err);
MUST_CHECK enum status run_sign_in(struct call *call, struct error *err);

/* Of the row that creating or attaching answers with. */
MUST_CHECK enum status databases_answer_columns(struct schema **out, struct error *err);
