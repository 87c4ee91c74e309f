//go:build !amd64 && !arm64

package kernel

var olderFileCalls []FileCall
