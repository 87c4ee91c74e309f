//go:build !linux

package egress

import "net"

// hasBacklog reports none. Commands, and so forwarded ports, need Linux.
func hasBacklog(*net.TCPListener) bool { return false }
