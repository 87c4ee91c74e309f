//go:build !linux && !darwin && !windows

package tools

import "errors"

func flushInput(uintptr) error { return errors.ErrUnsupported }
