package exectool

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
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

func TestHowManyRefusalsAreToldAndLogged(t *testing.T) {
	folders := map[string]string{} // each is a cause of its own
	for n := 1; n <= 65; n++ {
		folders[fmt.Sprint(n, "/old")] = ""
	}
	for _, count := range []int{8, 9, 64, 65} {
		f := newFixture(t, folders)
		ctx := f.Context(capability.Read("."), withTools())
		cmd := f.shell(ctx, fmt.Sprintf("for i in $(seq %d); do true >$i/new; done; true", count))
		must(t, cmd.Run())
		isOther := func(r provenance.Record) bool { return r.Code == "" }
		logged := slices.DeleteFunc(f.Records(provenance.Filter{}), isOther)
		if len(cmd.Result.Denials) != 8 || len(logged) != min(count, 64) {
			t.Errorf("of %d, %d are told and %d logged", count, len(cmd.Result.Denials), len(logged))
		}
		if noted := notesMoreRefusals(f); noted != (count > 64) {
			t.Errorf("of %d, the log says that there were more: %v", count, noted)
		}
	}
}

func TestTheLogSaysWhenRefusalsWereNotAllSeen(t *testing.T) {
	for count, more := range map[int]bool{1000: false, 1001: true} {
		f := newFixture(t, map[string]string{"one/old": ""}) // so that they have one cause
		ctx := f.Context(capability.Read("."), withTools())
		must(t, f.shell(ctx, fmt.Sprintf("for i in $(seq %d); do true >one/$i; done; true", count)).Run())
		if noted := notesMoreRefusals(f); noted != more {
			t.Errorf("of %d, the log says that there were more: %v", count, noted)
		}
	}
}

func notesMoreRefusals(f *fixture) bool {
	isNote := func(r provenance.Record) bool { return r.Tool == "refusals.incomplete" }
	return slices.ContainsFunc(f.Records(provenance.Filter{}), isNote)
}

func TestAnInputTooLongToShowIsStillBoundByItsApproval(t *testing.T) {
	for size, want := range map[int]string{
		1 << 20:   "input of 1048576 bytes: ",
		1<<20 + 1: "input: 1048577 bytes, withheld",
	} {
		var states []string
		var action tools.Action
		for _, last := range []string{"a", "b"} {
			action = tools.Action{State: func() (string, error) { return "command", nil }}
			describeInput(&action, strings.NewReader(strings.Repeat(" ", size-1)+last))
			state, err := action.State()
			must(t, err)
			states = append(states, state)
		}
		if states[0] == states[1] {
			t.Errorf("at %d bytes, the last one does not change the approval", size)
		}
		got := strings.Join(action.Details(false), "\n")
		if !strings.HasPrefix(got, want) || strings.HasSuffix(got, " b") != (size == 1<<20) {
			t.Errorf("%d bytes are shown as %.80q", size, got)
		}
	}
}
