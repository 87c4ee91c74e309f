// Package difftext writes changes to files as a unified diff, in git's form. All that a terminal
// would act on or hide is escaped, so it is for reading and not for patching.
package difftext

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/writlet/writlet/internal/printable"
)

// MaxShown bounds the memory that comparing one file takes.
const MaxShown = 8 << 20

// Hunks writes the lines that differ, with no header.
func Hunks(w io.Writer, old, next string) {
	_, hunks, _ := strings.Cut(string(diff.Diff("a", []byte(old), "b", []byte(next))), "\n+++ b\n")
	for line := range strings.Lines(hunks) {
		cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i, cell := range cells {
			cells[i] = printable.Text(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
}

// Label names a path on one side, "a" or "b": from the workspace if it lies there, and
// otherwise in full, after a second slash.
func Label(side, workspace, path string) string {
	name := side + "/" + strings.TrimPrefix(path, workspace+"/")
	if quoted := strconv.Quote(name); quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}
