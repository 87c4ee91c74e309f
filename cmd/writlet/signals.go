package main

import (
	"os"
	"os/signal"
	"slices"
)

// notIgnored leaves out the signals that this process was started with ignored, as
// by nohup. Catching one would undo that, here and for commands.
func notIgnored(signals ...os.Signal) []os.Signal {
	return slices.DeleteFunc(slices.Clone(signals), signal.Ignored)
}
