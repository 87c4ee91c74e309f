//go:build linux

// Soak runs a service for a million calls, with kills, a PostgreSQL restart and archiving along the
// way. It fails if a record is lost, if the log does not verify, or if the host's heap, descriptors
// or state folder grow over the second half.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/writlet/writlet/provenance"
)

func main() {
	calls := flag.Int("calls", 1_000_000, "stop after this many; there is a token for each 20, and a command for each 100")
	store := flag.String("serve", "", "be the service, on the store at this `URL`")
	flag.Parse()
	var err error
	if *store != "" {
		err = serve(*store)
	} else {
		err = run(*calls)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// A soak is the service's surroundings, and what it has reported.
type soak struct {
	dir      string
	postgres *postgres
	done     progress
	samples  []sample
	// acknowledged has each conversation that the service reported, by its token.
	acknowledged map[string]progress
}

type sample struct {
	progress
	folder int64
}

func run(calls int) (err error) {
	s, began := &soak{acknowledged: map[string]progress{}}, time.Now()
	if s.dir, err = os.MkdirTemp("/var/tmp", "writlet-soak-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()
	if out, err := exec.Command("go", "build", "-C", "..", "-o", s.dir, "./cmd/writlet").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	if s.postgres, err = newPostgres(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.postgres.remove()) }()

	stop, archived := make(chan struct{}), make(chan error, 1)
	go func() { archived <- s.keepArchiving(stop) }()
	// The kills are in the first half, so that one process lives through the second.
	const kills = 5
	for kill := 1; kill <= kills+1 && err == nil; kill++ {
		if kill <= kills {
			err = s.serveUntil(calls*kill/(2*kills+2), true, 0)
		} else {
			err = s.serveUntil(calls, false, calls*2/3)
		}
	}
	close(stop)
	if err = errors.Join(err, <-archived); err != nil {
		return err
	}
	fmt.Printf("%d calls, %d tokens and %d commands in %v, with %d kills; %d calls were refused for want of the store\n",
		s.done.Calls, s.done.Tokens, s.done.Commands, time.Since(began).Round(time.Second), kills, s.done.Refused)
	return errors.Join(s.verify(), s.checkFlat(calls))
}

func (s *soak) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = s.dir, os.Stderr
	cmd.Env = append(os.Environ(), "WRITLET_HOME="+s.dir+"/state", "XDG_CACHE_HOME="+s.dir+"/cache")
	return cmd
}

// serveUntil runs one process until so many calls are done in all. Unless restartAt is zero,
// PostgreSQL crashes at that many.
func (s *soak) serveUntil(calls int, isKilled bool, restartAt int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	service := s.command(self, "-serve", s.postgres.url())
	in, inErr := service.StdinPipe()
	out, outErr := service.StdoutPipe()
	if err := errors.Join(inErr, outErr, service.Start()); err != nil {
		return err
	}
	end := sync.OnceValue(map[bool]func() error{true: service.Process.Kill, false: in.Close}[isKilled])
	for lines := bufio.NewScanner(out); lines.Scan(); {
		var p progress
		if json.Unmarshal(lines.Bytes(), &p) != nil {
			continue // a kill cut it short
		}
		s.done.add(p)
		if p.Token != "" {
			s.acknowledged[p.Token] = p
		}
		if p.Heap != 0 {
			p.Calls = s.done.Calls
			s.samples = append(s.samples, sample{p, sizeOf(s.dir + "/state")})
		}
		if restartAt != 0 && s.done.Calls >= restartAt {
			restartAt, err = 0, errors.Join(err, s.postgres.restart())
		}
		if s.done.Calls >= calls {
			_ = end() // Wait tells how it went
		}
	}
	if waitErr := service.Wait(); s.done.Calls < calls || waitErr != nil && !isKilled {
		return errors.Join(errors.New("the service failed"), waitErr)
	}
	return err
}

func (s *soak) keepArchiving(stop <-chan struct{}) error {
	for {
		select {
		case <-stop:
			return nil
		case <-time.After(15 * time.Second):
		}
		if err := s.command("./writlet", "log", "archive", "--before", "10s", "--to", "archive").Run(); err != nil {
			return fmt.Errorf("archiving: %w", err)
		}
	}
}

// verify replays what remains, and the whole history.
func (s *soak) verify() error {
	if err := s.command("./writlet", "log", "verify").Run(); err != nil {
		return fmt.Errorf("verifying what remains: %w", err)
	}
	out, err := s.command("./writlet", "log", "verify", "--archive", "archive", "--json").Output()
	var result struct {
		Replay struct{ Verified, Partial int }
	}
	if err = errors.Join(err, json.Unmarshal(out, &result)); err != nil {
		return fmt.Errorf("verifying the whole: %w: %.2000s", err, out)
	}
	r := result.Replay
	fmt.Printf("the log verifies, with %d calls replayed, %d of them in part; the archive has %d MiB\n",
		r.Verified+r.Partial, r.Partial, sizeOf(s.dir+"/archive")>>20)
	return s.findCalls()
}

// findCalls requires that each conversation has as many finished calls in the log as the service
// acknowledged. One that was cut short for want of the store may have one more, which failed.
func (s *soak) findCalls() error {
	logged := map[string]int{}
	all := provenance.Filter{Archive: s.dir + "/archive"}
	for r, err := range provenance.Read(context.Background(), s.dir+"/state/log", all) {
		if err != nil {
			return err
		}
		if r.Kind == provenance.KindResult || r.Kind == provenance.KindCall && r.Decision != provenance.Denied {
			logged[r.Token]++
		}
	}
	for token, p := range s.acknowledged {
		if logged[token] < p.Calls || logged[token] > p.Calls+p.Refused {
			return fmt.Errorf("token %s made %d calls, and the log has %d", token, p.Calls, logged[token])
		}
	}
	fmt.Printf("each of %d conversations has all of its calls in the log\n", len(s.acknowledged))
	return nil
}

// checkFlat compares the medians of the third and fourth quarters.
func (s *soak) checkFlat(calls int) (err error) {
	for _, m := range []struct {
		name string
		of   func(sample) int64
	}{
		{"heap, KiB", func(s sample) int64 { return s.Heap >> 10 }},
		{"descriptors", func(s sample) int64 { return s.Descriptors }},
		{"state folder, KiB", func(s sample) int64 { return s.folder >> 10 }},
	} {
		var quarters [2][]int64
		for _, sample := range s.samples {
			if quarter := min(3, 4*sample.Calls/calls) - 2; quarter >= 0 {
				quarters[quarter] = append(quarters[quarter], m.of(sample))
			}
		}
		if len(quarters[0]) == 0 || len(quarters[1]) == 0 {
			return errors.New("the run was too short to tell whether anything grows")
		}
		median := func(values []int64) int64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
		third, fourth := median(quarters[0]), median(quarters[1])
		fmt.Printf("%s: %d in the third quarter, and %d in the fourth\n", m.name, third, fourth)
		if fourth > third+third/10 {
			err = errors.Join(err, fmt.Errorf("it grows: %s", m.name))
		}
	}
	return err
}

func sizeOf(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, _ error) error { // files come and go
		if entry != nil {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
