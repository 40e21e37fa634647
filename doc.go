// Package mete limits rates, exactly.
//
// A [Limit] says how much is admitted, and by which algorithm. A [Limiter] holds
// one budget to it, and a [Keyed] a budget per key:
//
//	each, err := mete.NewKeyed(mete.TokenBucket(100, time.Minute))
//	...
//	if each.Allow(user) { ... }
//
// Use Allow to drop excess work, Take to also learn what remains and when to
// retry, and Wait to slow work down instead. A refusal charges nothing.
//
// A [Store] decides on several limits at once, all or nothing. Packages rules
// and httplimit build on it, and so does [Shared], which with package redisstore
// is the same budget in every process.
//
// Arithmetic is exact, on whole microseconds. Time is the process's monotonic
// clock, which catches up when the wall clock gets ahead of it, as after a
// suspension. Setting the wall clock back moves no limit.
//
// # Writing a store
//
// Only those who write a Store, or call one directly, need the rest: [Charge],
// [Amendment], [Settlement], [Key] and their constructors, constants and methods;
// [Combine], [Tighter] and the Check functions; a Limit's binary form and
// [Limit.WindowEnd]; and a Decision's Shadow, Basis and Receipt. To keep grants
// and records too, implement [Bookkeeper]. A store is told nothing of leases or
// failure policies, and [Pair] and [Room] are only for a [Memory]. Package
// storetest checks the result.
package mete
