package main

import (
	"os"
	"strings"
	"testing"
)

func TestOneCallIsPaidAndOneDenied(t *testing.T) {
	t.Setenv("WRITLET_HOME", t.TempDir())
	out, err := os.Create(t.TempDir() + "/out")
	if err != nil {
		t.Fatal(err)
	}
	stdout := os.Stdout
	os.Stdout = out
	main()
	os.Stdout = stdout
	text, err := os.ReadFile(out.Name())
	if err != nil || !strings.HasPrefix(string(text), "paid 80\ndenied: refund: ") || out.Close() != nil {
		t.Errorf("it printed %q, %v", text, err)
	}
}
