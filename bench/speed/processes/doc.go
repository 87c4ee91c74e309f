// Package processes measures what Writlet adds to starting a command and to an
// MCP call, beside the programs that do the same job. It holds only benchmarks,
// and they need Linux.
//
// The log is always on. Where a call waits for it to be synced, a side named
// "tmpfs" repeats the work with the state folder in memory, which tells the
// disk's share from Writlet's own. A command's result is logged on its clock, but
// sealed and synced in the background. Times are by the wall clock.
package processes
