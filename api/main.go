// Api holds the library's documented names, and the command's subcommands and
// flags, to the records in this folder. Run it through scripts/api.
//
// A record has one line for each thing that a program can rely on, as Go's own
// api folder does. So a line that has gone is a breaking change. An exported name
// that no doc or example shows has no line, and may change.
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
	docs, err := readShown("..")
	if err != nil {
		return err
	}
	return errors.Join(
		m.reconcile("library.txt", linesOfAll(library), docs.promised(library)),
		m.reconcile("command.txt", command, command),
	)
}

func linesOfAll(features []feature) (lines []string) {
	for _, f := range features {
		lines = append(lines, f.line)
	}
	return lines
}

// reconcile returns an error if the record in file has a line that is not among all,
// or lacks one that is promised, unless m lets it rewrite that. Taking a name out of
// the docs frees nothing, since programs were written from the earlier ones.
func (m mode) reconcile(file string, all, promised []string) error {
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	recorded := linesOf(data)
	gone, added := missing(recorded, all, "- "), missing(promised, recorded, "+ ")
	switch {
	case gone != "" && (!m.update || !m.force):
		return fmt.Errorf("api/%s: a breaking change; restore what is marked -, "+
			"or give the upgrade step in CHANGELOG.md and run scripts/api -update -force\n%s%s", file, gone, added)
	case added != "" && !m.update:
		return fmt.Errorf("api/%s: an addition; the docs show it, so record it with scripts/api -update\n%s",
			file, added)
	case gone+added == "":
		return nil
	}
	kept := slices.DeleteFunc(recorded, func(line string) bool { return !slices.Contains(all, line) })
	kept = append(kept, promised...)
	slices.Sort(kept)
	return os.WriteFile(file, []byte(strings.Join(slices.Compact(kept), "\n")+"\n"), 0o644)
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
