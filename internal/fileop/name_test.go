package fileop

import (
	"path/filepath"
	"testing"
)

func TestWindowsAliases(t *testing.T) {
	for want, names := range map[bool][]string{
		true: {
			".env:x", ".env::$DATA", ".env.", ".env ", "NUL", "con.txt", "aux .c", "COM1", "lpt²",
			"CONIN$", "ENV~1", "GIT~1", "SECRET~1.PEM", "a?",
		},
		false: {".env", "console.go", "nullable", "com10", "notes.txt~", "a-long-name~1", "main.go.~1~"},
	} {
		for _, name := range names {
			if got := reserved("ws", filepath.Join("ws", name, "x"), "windows") != ""; got != want {
				t.Errorf("%q: refused = %t", name, got)
			}
		}
	}
	if rule := reserved("RUNNER~1", filepath.Join("RUNNER~1", "x"), "windows"); rule != "" {
		t.Errorf("the workspace's own name is refused: %s", rule)
	}
}
