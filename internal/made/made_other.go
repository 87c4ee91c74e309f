//go:build !linux

package made

// Notes are empty where no command is confined.
type Notes struct{}

// In returns no notes.
func In(string) Notes { return Notes{} }

// Has reports false.
func (Notes) Has(string, []byte) bool { return false }

// Add does nothing.
func (Notes) Add(string, []byte) {}
