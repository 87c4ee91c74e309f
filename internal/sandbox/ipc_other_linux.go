//go:build !amd64 && !arm64 && !riscv64

package sandbox

var sharedIPC []uint32 // there is no sandbox on this processor
