package tools_test

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/writlet/writlet/tools"
)

type typist func()

func (f typist) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestPromptDropsTypeAhead(t *testing.T) {
	keyboard, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = keyboard.Close(), terminal.Close() }()
	must(io.WriteString(keyboard, "y\n"))
	// The echo shows that the terminal has the line.
	for echo := ""; !strings.Contains(echo, "\n"); {
		b := make([]byte, 8)
		echo += string(b[:must(keyboard.Read(b))])
	}
	ask := tools.Prompt(terminal, typist(func() { must(io.WriteString(keyboard, "n\n")) }))
	if yes, err := ask(t.Context(), tools.Question{}); yes || err != nil {
		t.Errorf("got %v, %v", yes, err)
	}
}
