//go:build !linux

package sandbox

import "os"

// OpenHome refuses.
func (*Space) OpenHome() (*os.Root, error) { return nil, errSystem }

// OpenTmp refuses.
func (*Space) OpenTmp(string) (*os.File, error) { return nil, errSystem }
