// Api compares the exported API, and the command's subcommands and flags, with
// the records in this folder. Run it through scripts/api.
//
// A record has one line for each thing that a program can rely on, as Go's own
// api folder does. So a line that has gone is a breaking change, and a new one is
// an addition.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// A mode is how far a record may be rewritten.
type mode struct{ update, force bool }

func main() {
	var m mode
	flag.BoolVar(&m.update, "update", false, "record additions")
	flag.BoolVar(&m.force, "force", false, "with -update, record breaking changes too")
	flag.Parse()
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m mode) error {
	library, err := libraryFeatures("..")
	if err != nil {
		return err
	}
	command, err := commandFeatures("../cmd/writlet")
	if err != nil {
		return err
	}
	return errors.Join(m.reconcile("library.txt", library), m.reconcile("command.txt", command))
}

// reconcile returns an error that lists how features differ from the record in
// file, unless m lets it rewrite that.
func (m mode) reconcile(file string, features []string) error {
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	recorded := linesOf(data)
	gone, added := missing(recorded, features, "- "), missing(features, recorded, "+ ")
	switch {
	case gone != "" && (!m.update || !m.force):
		return fmt.Errorf("api/%s: a breaking change; restore what is marked -\n%s%s", file, gone, added)
	case added != "" && !m.update:
		return fmt.Errorf("api/%s: an addition; if it is to be kept for good, run scripts/api -update\n%s", file, added)
	case gone+added == "":
		return nil
	}
	return os.WriteFile(file, []byte(strings.Join(slices.Compact(slices.Sorted(slices.Values(features))), "\n")+"\n"), 0o644)
}

// missing lists, with a mark, the lines that others lack.
func missing(lines, others []string, mark string) string {
	var b strings.Builder
	for _, line := range lines {
		if !slices.Contains(others, line) {
			b.WriteString(mark + line + "\n")
		}
	}
	return b.String()
}

func linesOf(data []byte) []string {
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
}

// goLines runs the go command in dir, with more in its environment.
func goLines(dir string, env []string, args ...string) ([]string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s, in %s: %w\n%s", args[0], dir, err, &stderr)
	}
	return linesOf(out), nil
}
