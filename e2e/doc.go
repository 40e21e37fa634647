// Package e2e tests mete from outside: the binary, its pages in a browser, the
// manual, and the published schemas. It is a module of its own, so that none of
// the libraries for that is in a user's module graph.
//
// Tests that run the binary belong in this package, so that it is built once.
// Those with the providers' own clients are in llm, as these are slow to compile.
package e2e
