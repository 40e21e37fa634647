// Package pace keeps a program's own traffic within limits.
//
// A [Transport] is a polite HTTP client. It obeys a server's Retry-After and
// RateLimit headers and their vendors' forms, retries what is safe to retry, and
// can wait on a limit of its own:
//
//	transport, err := pace.NewTransport(nil, pace.PerHost(mete.TokenBucket(10, time.Second)))
//	...
//	client := &http.Client{Transport: transport}
//
// A [Bandwidth] holds readers and writers to so many bytes a second between them.
package pace
