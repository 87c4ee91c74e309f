package main

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/internal/testing/testenv"
	"github.com/writlet/writlet/tools/exectool"
)

func TestQuickstart(t *testing.T) {
	if testing.Short() {
		t.Skip("it may have to compile the standard library")
	}
	var out strings.Builder
	err := inScratchFolder(func(c writlet.Config) error {
		if err := run(t.Context(), c, &out); err != nil {
			return err
		}
		_, err := os.Stat(filepath.Join(c.Workspace, tasks[1].overreach))
		return err
	})
	if errors.Is(err, exectool.ErrUnavailable) {
		testenv.Unavailable(t, err.Error())
	} else if err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, want := range []string{
		`ok\s+example.com/shop/money`, `ok\s+example.com/shop/words`, `denied: fs.delete .*money_test.go.* would pass with`,
		`rm: .*money_test.go`, `(?s)The log:.*fix money`, `(?s)The log:.*fix words`, `Verified \d+ records`,
	} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("the output lacks %s:\n%s", want, &out)
		}
	}
}
