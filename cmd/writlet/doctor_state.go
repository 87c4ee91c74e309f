package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/provenance"
)

// A stateReport is what doctor finds in the state folder.
type stateReport struct {
	Disk     []diskUse `json:"disk"`
	Problems []problem `json:"problems,omitempty"`
}

type diskUse struct {
	Name  string `json:"name"`
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
	Free  string `json:"to_free"`
}

type problem struct {
	What   string `json:"what"`
	Remedy string `json:"remedy"`
}

// examineState makes no state, and leaves what there is as it was.
func examineState(ctx context.Context) (r stateReport) {
	check := func(err error, remedy string) {
		if err != nil {
			r.Problems = append(r.Problems, problem{err.Error(), remedy})
		}
	}
	dir, err := home.Find("")
	if err != nil {
		check(err, "set WRITLET_HOME to a folder that can be written")
		return r
	}
	for _, use := range []diskUse{
		{Name: "log", Path: dir.Log(), Free: "writlet log archive --before 30d --to DIR"},
		{Name: "undo", Path: dir.Undo(), Free: "calls go after 7 days; or delete it while Writlet is not running"},
		{Name: "stages", Path: dir.Stages(), Free: "writlet staged list, then apply or discard each"},
		{Name: "caches", Path: home.CacheDir(), Free: "delete it at any time"},
	} {
		use.Bytes = sizeOf(use.Path)
		r.Disk = append(r.Disk, use)
	}

	var unwritable error
	for _, path := range []string{nearestExisting(string(dir)), dir.Log(), dir.Store(), dir.Undo(), dir.Stages()} {
		if unwritable == nil && !isAbsent(path) {
			unwritable = tryWriting(path)
		}
	}
	check(unwritable, "make it writable or free some room there, or set WRITLET_HOME to another folder")

	const replace = "restore the file from a backup, or remove it: a new key is then made, " +
		"and what the old one signed is no longer accepted"
	_, err = dir.Issuers()
	check(err, replace)
	_, err = dir.Approvers()
	check(err, replace)
	check(provenance.CheckKeys(dir.Keys()), fmt.Sprintf(
		"without a backup, move %s and the log.* files in %s aside, to start a new log", dir.Log(), dir.Keys()))
	if unwritable == nil && !isAbsent(dir.Store()) {
		check(tryStore(ctx, dir.Store()),
			"do as that says; a new store forgets every revocation and budget, so earlier tokens must go too")
	}
	return r
}

func isAbsent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func nearestExisting(path string) string {
	for isAbsent(path) && filepath.Dir(path) != path {
		path = filepath.Dir(path)
	}
	return path
}

// tryWriting writes a byte, since modes do not tell of a read-only mount or a full disk.
func tryWriting(dir string) error {
	f, err := os.CreateTemp(dir, ".writlet-doctor-*")
	if err == nil {
		_, err = f.Write([]byte{0})
		_ = f.Close() // the write has told all
		_ = os.Remove(f.Name())
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s cannot be written: %w", dir, failed.Err)
	}
	return err
}

func tryStore(ctx context.Context, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	opened := make(chan error, 1)
	go func() {
		_, err := delegation.OpenFolderStore(dir)
		opened <- err
	}()
	select {
	case err := <-opened:
		return err
	case <-ctx.Done():
		return fmt.Errorf("the store in %s does not answer: resume or end the process that holds its lock", dir)
	}
}

// sizeOf adds up the files under dir that can be seen. Others may be changing them.
func sizeOf(dir string) (total int64) {
	if dir == "" {
		return 0
	}
	_ = fs.WalkDir(os.DirFS(dir), ".", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}

func (r stateReport) describe() string {
	var b strings.Builder
	if len(r.Disk) > 0 {
		b.WriteString("\nOn disk:\n")
	}
	for _, use := range r.Disk {
		fmt.Fprintf(&b, "  %-11s%.1f MB in %s\n%13sto free: %s\n",
			use.Name, float64(use.Bytes)/1e6, use.Path, "", use.Free)
	}
	for _, p := range r.Problems {
		fmt.Fprintf(&b, "\nProblem: %s\nRemedy:  %s\n", p.What, p.Remedy)
	}
	return b.String()
}
