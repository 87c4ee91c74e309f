//go:build !linux

package egress

// hasBacklog reports none. Commands, and so forwarded ports, need Linux.
func hasBacklog(tcpListener) bool { return false }
