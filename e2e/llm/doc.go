// Package llm tests metering as its users meet it: the official Go clients call
// a mock provider through the real binary. It is apart from the other tests
// because those clients are slow to compile.
package llm
