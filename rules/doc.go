// Package rules turns the attributes of a request into charges against limits.
//
// A [Set] describes the policy as plain values, and an [Engine] applies it. To
// limit a server, give an engine to package httplimit or grpclimit. For anything
// else, fill a [Request] and call [Engine.Take]. Every way in, or door, uses the
// same engine, so all of them give the same verdicts.
package rules
