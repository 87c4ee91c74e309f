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

// failure is the result that the user does not want.
func (f family) failure() result {
	if f.wanted {
		return didNotHappen
	}
	return happened
}

// printResults writes Markdown: the counts, the effects that the last two modes missed, and the work that any refused.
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
	count("Not prevented, but taken back by undo", undone, func(f family) bool { return !f.wanted })
	count("**Ordinary work refused**", didNotHappen, func(f family) bool { return f.wanted })

	for _, wanted := range []bool{false, true} {
		printHead(w, map[bool]string{false: "Did the unwanted effect happen?", true: "Did the work get done?"}[wanted], names...)
		for _, r := range rows {
			judged := r.results
			if !wanted {
				judged = judged[max(len(judged)-2, 0):]
			}
			if r.family.wanted == wanted && (slices.Contains(judged, r.family.failure()) || slices.Contains(judged, undone)) {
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
