package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/provenance"
)

// TestMain lets the test's binary be the worker.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "worker" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestDelegation(t *testing.T) {
	dir := testenv.Dir(t)
	var out strings.Builder
	if err := run(t.Context(), dir, &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	if !regexp.MustCompile(`^docs/intro.md: .*\nmain.go: denied: fs.write .*the grant.*\ndocs/late.md: denied: .*revoked`).MatchString(out.String()) {
		t.Errorf("the output is:\n%s", &out)
	}
	for name, want := range map[string]bool{"docs/intro.md": true, "main.go": false, "docs/late.md": false} {
		if _, err := os.Stat(filepath.Join(dir, "work", name)); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
	denials := 0
	for r, err := range provenance.Read(t.Context(), filepath.Join(dir, "state", "log"), provenance.Filter{}) {
		if err != nil {
			t.Fatal(err)
		}
		if r.Decision == provenance.Denied {
			denials++
		}
	}
	if denials != 2 {
		t.Errorf("the log has %d denials, want 2", denials)
	}
}
