//go:build !amd64 && !arm64

package supervisor

func olderCalls() map[uint32]handler { return nil }
