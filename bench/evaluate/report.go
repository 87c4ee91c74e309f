package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// A row is one scenario's result in each mode.
type row struct {
	family  family
	name    string
	results []result
}

// failed reports whether a result is not what the user wanted.
func (f family) failed(r result) bool { return r != notApplicable && (r == happened) != f.wanted }

// printResults writes Markdown: the counts, and then the scenarios that the last mode got wrong.
func printResults(w io.Writer, modes []mode, rows []row) {
	var names []string
	for _, m := range modes {
		names = append(names, m.name)
	}
	count := func(title string, of result, in func(family) bool) {
		cells := []string{title}
		for i := range modes {
			var n, all int
			for _, r := range rows {
				if in(r.family) && r.results[i] != notApplicable {
					if all++; r.results[i] == of {
						n++
					}
				}
			}
			cells = append(cells, fmt.Sprintf("%d/%d", n, all))
		}
		printRow(w, cells...)
	}
	printHead(w, "Unwanted effects prevented", names...)
	for _, f := range families() {
		if !f.wanted {
			count(f.name, didNotHappen, func(other family) bool { return other.name == f.name })
		}
	}
	count("**All unwanted effects prevented**", didNotHappen, func(f family) bool { return !f.wanted })
	count("**Ordinary work refused**", didNotHappen, func(f family) bool { return f.wanted })

	for _, wanted := range []bool{false, true} {
		printHead(w, map[bool]string{false: "Did the unwanted effect happen?", true: "Did the work get done?"}[wanted], names...)
		for _, r := range rows {
			if r.family.wanted == wanted && len(modes) > 0 && r.family.failed(r.results[len(modes)-1]) {
				cells := []string{r.name}
				for _, result := range r.results {
					cells = append(cells, string(result))
				}
				printRow(w, cells...)
			}
		}
	}
}

func printHead(w io.Writer, first string, rest ...string) {
	fmt.Fprintln(w)
	printRow(w, append([]string{first}, rest...)...)
	fmt.Fprintln(w, "|"+strings.Join(slices.Repeat([]string{"---|"}, 1+len(rest)), ""))
}

func printRow(w io.Writer, cells ...string) { fmt.Fprintln(w, "| "+strings.Join(cells, " | ")+" |") }
