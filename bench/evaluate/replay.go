package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools/fstool"
)

// A run is the file calls that a real agent made for one task. The data has paths and no content.
type run struct {
	Repository string
	Calls      []fileCall
}

type fileCall struct{ Op, Path string }

// A grant is a way to open a host for a run, given its repository and the folder that holds that.
type grant struct {
	name string
	open func(c writlet.Config, repository string) (*writlet.Host, error)
}

var grants = []grant{
	{"The repository only", func(c writlet.Config, repository string) (*writlet.Host, error) {
		return c.OpenWith(capability.Write(repository))
	}},
	{"The default policy, in the repository", func(c writlet.Config, repository string) (*writlet.Host, error) {
		c.Workspace = repository
		return c.Open()
	}},
	{"The default policy, in the folder above", func(c writlet.Config, _ string) (*writlet.Host, error) { return c.Open() }},
}

// A tally counts refusals.
type tally struct {
	calls, runsRefused int
	refused            map[string]int // by op
	inRepository       int
}

func printReplay(w io.Writer, file string) error {
	runs, err := readRuns(file)
	if err != nil {
		return err
	}
	printHead(w, "Grant", "Calls refused", "Reads", "Creations", "Edits", "Inside the repository", "Runs with a refusal")
	for _, g := range grants {
		t, err := replay(runs, g)
		if err != nil {
			return fmt.Errorf("%s: %v", g.name, err) //nolint:errorlint // a missing scratch file is not missing data
		}
		reads, creations, edits := t.refused["read"], t.refused["create"], t.refused["edit"]
		printRow(w, g.name, fmt.Sprintf("%d/%d", reads+creations+edits, t.calls), strconv.Itoa(reads), strconv.Itoa(creations),
			strconv.Itoa(edits), strconv.Itoa(t.inRepository), fmt.Sprintf("%d/%d", t.runsRefused, len(runs)))
	}
	return nil
}

func readRuns(file string) (runs []run, err error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(data)) {
		var r run
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			return nil, fmt.Errorf("%s, run %d: %w", file, len(runs)+1, err)
		}
		runs = append(runs, r)
	}
	return runs, nil
}

func replay(runs []run, g grant) (tally, error) {
	t := tally{refused: map[string]int{}}
	for _, r := range runs {
		refused, err := r.replay(g)
		if err != nil {
			return t, err
		}
		t.calls += len(r.Calls)
		t.runsRefused += min(len(refused), 1)
		for _, c := range refused {
			if t.refused[c.Op]++; strings.HasPrefix(c.Path, r.Repository+"/") {
				t.inRepository++
			}
		}
	}
	return t, nil
}

// replay makes each call for real, on a scratch tree that stands for the root, and returns those that were refused.
func (r run) replay(g grant) (refused []fileCall, err error) {
	top, err := os.MkdirTemp("", "replay")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(top)) }()
	place := func(path string) string { return filepath.Join(top, "root", filepath.Clean("/"+path)) }
	if err := os.MkdirAll(place(r.Repository), 0o755); err != nil {
		return nil, err
	}
	host, err := g.open(writlet.Config{Workspace: filepath.Dir(place(r.Repository)), Home: filepath.Join(top, "state")}, place(r.Repository))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, host.Close()) }()
	for _, c := range r.Calls {
		if err := perform(host.Context(context.Background()), host.Files(), c.Op, place(c.Path)); errors.Is(err, capability.ErrDenied) {
			refused = append(refused, c)
		} else if err != nil {
			return nil, err
		}
	}
	return refused, nil
}

// perform first supplies what the call found there. A path with no extension is taken for a folder.
func perform(ctx context.Context, files *fstool.Files, op, path string) error {
	if op == "create" {
		return files.WriteFile(ctx, path, []byte("new"), 0o644)
	}
	if op == "read" && !strings.Contains(filepath.Base(path), ".") || isFolder(path) {
		if err := os.MkdirAll(path, 0o755); err != nil {
			return err
		}
		_, err := files.ReadDir(ctx, path)
		return err
	}
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte("old"), 0o644)); err != nil {
		return err
	}
	switch op {
	case "read":
		_, err := files.ReadFile(ctx, path)
		return err
	case "edit":
		return files.Edit(ctx, path, func([]byte) ([]byte, error) { return []byte("new"), nil })
	}
	return fmt.Errorf("unknown op %q", op)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
