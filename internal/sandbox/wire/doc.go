// Package wire holds the messages between the host and the sandbox's helpers, and
// the socket that carries them.
package wire
