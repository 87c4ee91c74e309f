package provenance

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

const killedRollAt = 256 << 10

func init() { children["write"] = writeUntilKilled }

func child(role, root string) *exec.Cmd {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "PROVENANCE_TEST_ROLE="+role, "PROVENANCE_TEST_ROOT="+root)
	return cmd
}

// writeUntilKilled prints a line for each record that the log acknowledges.
func writeUntilKilled(root string) error {
	f := fixtureAt(nil, root)
	f.rollAt = killedRollAt
	l, err := f.tryOpen()
	for err == nil {
		how, write, r := "append", l.Append, call("t")
		if rand.IntN(3) == 0 {
			how, write = "commit", l.Commit
		}
		if rand.IntN(10) == 0 { // a kill can tear only a write of several pages
			r.Args = []byte(`"` + strings.Repeat("x", 20000) + `"`)
		}
		var id string
		if id, err = write(r); err == nil {
			_, err = fmt.Println(how, id)
		}
	}
	return err
}

// killOne starts a writer, kills it at a random moment and returns what it printed.
func killOne(root string) (acks []string, err error) {
	cmd := child("write", root)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	kill := func() { _ = cmd.Process.Kill() }
	if rand.IntN(5) == 0 { // perhaps while it opens or recovers
		time.AfterFunc(rand.N(20*time.Millisecond), kill)
	}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if acks = append(acks, lines.Text()); len(acks) == 1 {
			time.AfterFunc(rand.N(10*time.Millisecond), kill)
		}
	}
	if err := cmd.Wait(); err == nil || stderr.Len() > 0 {
		return nil, errors.Join(errors.New("the writer stopped by itself: "+stderr.String()), err)
	}
	return acks, nil
}

func TestKillsLoseNoAcknowledgedRecord(t *testing.T) {
	f := newFixture(t)
	f.rollAt = killedRollAt
	var (
		g    errgroup.Group
		mu   sync.Mutex
		acks []string
	)
	g.SetLimit(4)
	for range 200 {
		g.Go(func() error {
			got, err := killOne(f.root)
			mu.Lock()
			defer mu.Unlock()
			acks = append(acks, got...)
			return err
		})
	}
	f.ok(g.Wait())
	f.verify() // as the last kill left it
	f.ok(f.open().Close())
	report, states := f.verify(), f.states()
	for _, ack := range acks {
		how, id, _ := strings.Cut(ack, " ")
		if state := states[id]; state != Sealed && (how == "commit" || state != Recovered) {
			t.Fatalf("acknowledged %s is %q", ack, state)
		}
	}
	if report.Unsealed != 0 || report.Recovered == 0 {
		t.Errorf("%+v", report)
	}
	t.Logf("%d acknowledged, %d recovered, %d torn, %d segments", len(acks), report.Recovered, report.Torn, len(f.segments()))
}
