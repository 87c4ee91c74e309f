//go:build !linux

package sandbox

// Branch refuses.
func (*Space) Branch(Plan, []Overlay) (*Space, error) { return nil, errSystem }
