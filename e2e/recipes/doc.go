// Package recipes follows each of the manual's job pages as a reader would.
//
// A page's blocks are taken in order. One of sh is run in a terminal of its
// own, until it ends or says that it is serving. In one of console, each
// command must print what is shown. Any other is a file, which the text before
// it names, with "as `NAME`". Where that text says "Ctrl-C", all that is
// running is stopped.
package recipes
