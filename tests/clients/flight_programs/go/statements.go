package main

import (
	"context"
	"database/sql"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql/driver"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc/codes"
)

const (
	insertPair = "INSERT INTO pairs VALUES (?, ?)"
	endless    = "SELECT sum(hash(i)) FROM range(1000000000000000) t(i)"
)

// Each scenario that writes leaves 1 to 3 in `pairs`.

func statements() {
	expect("6 6.25; 7 7.25", query("SELECT id, price FROM events WHERE id IN (6, 7) ORDER BY id"))
	described := must(client.GetExecuteSchema(ctx, "SELECT id, s FROM pairs")).Schema
	expect("s", must(flight.DeserializeSchema(described, memory.DefaultAllocator)).Field(1).Name)
	expect(int64(1), must(client.ExecuteUpdate(ctx, "INSERT INTO pairs VALUES (1, 'wrong')")))
	expect(int64(1), must(client.ExecuteUpdate(ctx, "UPDATE pairs SET s = 'é1'")))

	insert := must(client.Prepare(ctx, insertPair))
	expect(2, insert.ParameterSchema().NumFields())
	insert.SetRecordReader(readerOf(batchOf(2), batchOf(3, 4)))
	expect(int64(3), must(insert.ExecuteUpdate(ctx)))
	check(insert.Close(ctx))

	find := must(client.Prepare(ctx, "SELECT s FROM pairs WHERE id = ? AND s = ?"))
	expect("s", find.DatasetSchema().Field(0).Name)
	for id, expected := range map[int64]string{2: "é2", 4: "é4", 5: ""} {
		find.SetParameters(batchOf(id))
		expect(expected, show(must(find.Execute(ctx))))
	}
	check(find.Close(ctx))
	expect(int64(1), must(client.ExecuteUpdate(ctx, "DELETE FROM pairs WHERE id = 4")))

	// Far more than the 4 MiB that this client takes in a message.
	var rows int64
	for _, batch := range must(fetch(ctx, must(client.Execute(ctx, "SELECT repeat('x', 5000) || i FROM range(4000) t(i)")))) {
		rows += batch.NumRows()
	}
	expect(int64(4000), rows)
}

func transactions() {
	undone := must(client.BeginTransaction(ctx))
	must(undone.ExecuteUpdate(ctx, "INSERT INTO pairs VALUES (9, 'undone')"))
	expect("9", show(must(undone.Execute(ctx, "SELECT id FROM pairs"))))
	expect("0", query("SELECT count(*) FROM pairs"))
	check(undone.Rollback(ctx))

	kept := must(client.BeginTransaction(ctx))
	insert := must(kept.Prepare(ctx, insertPair))
	write := func(ids ...int64) {
		insert.SetParameters(batchOf(ids...))
		expect(int64(len(ids)), must(insert.ExecuteUpdate(ctx)))
	}
	write(1, 2)
	doubt := must(kept.BeginSavepoint(ctx, "doubt"))
	write(8)
	check(kept.RollbackSavepoint(ctx, doubt))
	sure := must(kept.BeginSavepoint(ctx, "sure"))
	write(3)
	check(kept.ReleaseSavepoint(ctx, sure))
	check(insert.Close(ctx))
	check(kept.Commit(ctx))
}

func bulk() {
	const (
		refuse  = flightsql.TableDefinitionOptionsTableExistsOptionFail
		add     = flightsql.TableDefinitionOptionsTableExistsOptionAppend
		replace = flightsql.TableDefinitionOptionsTableExistsOptionReplace
	)
	load := func(ifExists flightsql.TableDefinitionOptionsTableExistsOption, transaction []byte, first, second int64) (int64, error) {
		return client.ExecuteIngest(ctx, readerOf(batchOf(first), batchOf(second)), &flightsql.ExecuteIngestOpts{
			Table:         "pairs",
			TransactionId: transaction,
			TableDefinitionOptions: &flightsql.TableDefinitionOptions{
				IfNotExist: flightsql.TableDefinitionOptionsTableNotExistOptionCreate,
				IfExists:   ifExists,
			},
		})
	}
	must(client.ExecuteUpdate(ctx, "DROP TABLE pairs"))
	expect(int64(2), must(load(refuse, nil, 8, 9)))
	expectFailure(codes.AlreadyExists, "pairs", failure(load(refuse, nil, 8, 9)))
	expect("8 é8; 9 é9", query("FROM pairs ORDER BY id"))
	expect(int64(2), must(load(replace, nil, 1, 2)))
	undone := must(client.BeginTransaction(ctx))
	expect(int64(2), must(load(add, undone.ID(), 6, 7)))
	check(undone.Rollback(ctx))
	expect(int64(2), must(load(add, nil, 3, 4)))
	must(client.ExecuteUpdate(ctx, "DELETE FROM pairs WHERE id = 4"))
}

func session() {
	options := must(flight.NewSessionOptionValues(map[string]any{"TimeZone": "Asia/Tokyo", "absent": "x"}))
	refused := must(client.SetSessionOptions(ctx, &flight.SetSessionOptionsRequest{SessionOptions: options})).Errors
	expect(1, len(refused))
	expect(flight.SetSessionOptionsResultErrorInvalidName, refused["absent"].GetValue())
	found := must(client.GetSessionOptions(ctx, &flight.GetSessionOptionsRequest{})).SessionOptions
	expect(database, found["catalog"].GetStringValue())
	const hour = "SELECT hour(TIMESTAMPTZ '2026-01-01 00:00Z')"
	expect("9", query(hour))
	expect(flight.CloseSessionResultClosed, must(client.CloseSession(ctx, &flight.CloseSessionRequest{})).Status)
	expect("0", query(hour))
}

func cancel() {
	info := must(client.Execute(ctx, "FROM range(1000000000000000)"))
	reader := must(client.DoGet(ctx, info.Endpoint[0].Ticket))
	expect(true, reader.Next())
	result := must(client.CancelFlightInfo(ctx, &flight.CancelFlightInfoRequest{Info: info}))
	expect(true, result.Status == flight.CancelStatusCancelled || result.Status == flight.CancelStatusCancelling)
	for reader.Next() {
	}
	expectFailure(codes.Canceled, "", reader.Err())

	info = must(client.Execute(ctx, endless))
	brief, release := context.WithTimeout(ctx, 100*time.Millisecond)
	defer release()
	expectFailure(codes.DeadlineExceeded, "", failure(fetch(brief, info)))
	expect("1", query("SELECT 1"))
}

func refusals() {
	nobody := context.Background()
	expectFailure(codes.Unauthenticated, "", failure(client.Client.AuthenticateBasicToken(nobody, user, "wrong")))
	expectFailure(codes.InvalidArgument, "SELEC", failure(client.Execute(ctx, "SELEC 1")))
	expectFailure(codes.NotFound, "absenté", failure(client.Execute(ctx, `FROM "absenté"`)))
	expectFailure(codes.InvalidArgument, "id", failure(client.ExecuteUpdate(ctx, "INSERT INTO events (id) VALUES (NULL)")))
	expectFailure(codes.Unimplemented, "Substrait", failure(client.ExecuteSubstrait(ctx, flightsql.SubstraitPlan{})))
	late := must(client.Execute(ctx, "SELECT if(i < 500000, i, error('too far')) FROM range(600000) t(i)"))
	expectFailure(codes.InvalidArgument, "too far", failure(fetch(ctx, late)))
}

func databaseSQL() {
	connector := &driver.Connector{}
	check(connector.Configure(&driver.DriverConfig{
		Address: address, Username: user, Password: password,
		Params:     map[string]string{"database": database},
		TLSEnabled: tlsConfig() != nil, TLSConfig: tlsConfig(),
	}))
	db := sql.OpenDB(connector)
	defer db.Close()
	expect(int64(1), must(must(db.Exec(insertPair, 1, "é1")).RowsAffected()))
	insert := must(db.Prepare(insertPair))
	must(insert.Exec(2, "é2"))
	must(insert.Exec(3, "é3"))
	check(insert.Close())

	undone := must(db.Begin())
	must(undone.Exec(insertPair, 9, "undone"))
	check(undone.Rollback())

	var ts time.Time
	var ratio float64
	check(db.QueryRow("SELECT ts, ratio FROM events WHERE id = ?", 8).Scan(&ts, &ratio))
	expect(time.Date(2026, 1, 2, 20, 0, 0, 123456000, time.UTC), ts.UTC())
	expect(1.0, ratio)
}
