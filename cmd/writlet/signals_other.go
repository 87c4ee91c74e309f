//go:build !unix

package main

import (
	"os"

	"github.com/writlet/writlet/tools/exectool"
)

var forwarded = []os.Signal{os.Interrupt}

func forwardSuspend(*exectool.Cmd) (stop func()) { return func() {} }
