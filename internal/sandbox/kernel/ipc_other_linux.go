//go:build !amd64 && !arm64 && !riscv64

package kernel

var sharedIPC []uint32 // there is no sandbox on this processor
