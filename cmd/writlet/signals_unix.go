//go:build unix

package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/writlet/writlet/tools/exectool"
)

var forwarded = []os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
}

// forwardSuspend has Ctrl-Z stop child, which has started, and then this process.
func forwardSuspend(child *exectool.Cmd) (stop func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTSTP)
	go func() {
		for range signals {
			_ = child.Suspend() // it fails only before the start
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
	}
}
