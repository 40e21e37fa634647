// Package engine decides requests, for package rules and for the doors.
//
// A request goes one way, and [Engine.Take] shows it:
//
//	identify  identify.go, client.go  a door's request becomes attributes
//	          verify.go               lookups and tokens add trusted ones, as rules need them
//	match     readings.go             the rules that apply are found
//	charge    charge.go, price.go     each yields an entry: a key, a limit and a cost
//	          tenant.go               and, under a fair rule, whose share it takes
//	store     store.go, postpaid.go   the entries are put to the stores, all or nothing
//	answer    answer.go               their decisions become a [Result]
//
// An entry (entry.go) is the one record of a charge, from the third step to the
// last. What must be settled later leaves in a [Ticket]. Every correction of a
// charge is gathered in a batch (amend.go).
//
// In memory, one rule with only a key and a limit takes a shorter way (plain.go).
//
// A door that chooses the rules itself skips the first two steps, with a [Sequence]
// (sequence.go, run.go).
//
// Usage is put on record by a label on the charge (record.go). It is read by
// standing.go and records.go, and topped up by grant.go.
package engine
