package redact

import (
	"fmt"
	"testing"
)

func TestWhichValuesAreRemembered(t *testing.T) {
	before := known.values
	known.values = nil
	t.Cleanup(func() { known.values = before })
	expect := func(value string, isTakenOut bool) {
		t.Helper()
		if got := Text(value); (got != value) != isTakenOut {
			t.Errorf("%q gives %q", value, got)
		}
	}
	Remember("seventh")
	expect("seventh", false)
	Remember("earliest")
	for n := range 255 {
		Remember(fmt.Sprintf("later%03d", n))
	}
	expect("earliest", true)
	Remember("one more")
	expect("earliest", false)
	expect("later000", true)
	expect("one more", true)
}
