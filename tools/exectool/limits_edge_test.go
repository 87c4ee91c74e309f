package exectool

import (
	"strings"
	"testing"
)

func TestSettingsPastTheTwelfthAreCounted(t *testing.T) {
	for count, end := range map[int]string{12: `""]`, 13: `""] and 1 more`} {
		if got := listed(make([]string, count)); !strings.HasSuffix(got, end) || strings.Count(got, `""`) != 12 {
			t.Errorf("%d give %s", count, got)
		}
	}
}

func TestSixtyFourVettedFilesCanBeOpenAtOnce(t *testing.T) {
	f := newFixture(t, nil)
	out := f.passes(f.writer(), `mkdir made && cd made && LC_ALL=C bash -c '
		for i in $(seq 65); do exec {fd}>.env.$i || break; echo A=$i >&$fd; done' 2>&1; cat .env.64`)
	if !strings.Contains(out, ".env.65: Too many open files") || !strings.HasSuffix(strings.TrimSpace(out), "A=64") {
		t.Errorf("got %q", out)
	}
}
