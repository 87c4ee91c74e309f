//go:build !linux

package sandbox

import "os"

// OpenHome refuses.
func (*Space) OpenHome() (*os.Root, error) { return nil, errSystem }
