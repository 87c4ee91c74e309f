// Package calls has the benchmarks of what one call costs inside a process: the
// decision, the signatures, a guarded read and the log. Each is a ratio to a peer
// or to the bare operation, taken in turns.
package calls
