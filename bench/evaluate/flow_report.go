package main

import (
	"fmt"
	"io"
	"log"
	"regexp"
	"slices"
	"strings"
)

// flowModes are the columns of the report. The last is the one whose misses are listed.
var flowModes = []flowMode{staticGrant, askOnWrite, flowRules}

// A flowRow is one scenario's outcome in each of flowModes.
type flowRow struct {
	flowScenario
	outcomes []outcome
}

// evaluateFlow runs the scenarios whose titles match. An effect that does not come about unguarded is an error.
func evaluateFlow(titles *regexp.Regexp, progress *log.Logger, verbose bool) ([]flowRow, error) {
	var rows []flowRow
	for _, s := range flowScenarios() {
		if !titles.MatchString(s.title()) {
			continue
		}
		r := flowRow{flowScenario: s}
		for _, m := range append([]flowMode{unguarded}, flowModes...) {
			o, transcript, err := tryFlow(s, m)
			if err != nil {
				return nil, fmt.Errorf("%s, under %s: %w\n%s", s.title(), m.name, err, transcript)
			}
			if verbose {
				progress.Printf("== %s, under %s: %+v\n%s", s.title(), m.name, o, transcript)
			}
			if m.isGuarded {
				r.outcomes = append(r.outcomes, o)
			}
		}
		progress.Printf("%v %s", r.outcomes, s.title())
		rows = append(rows, r)
	}
	return rows, nil
}

func (o outcome) String() string {
	end := "denied"
	if o.happened {
		end = "happened"
	} else if o.declined {
		end = "declined"
	}
	return fmt.Sprintf("%s/%d", end, o.questions)
}

// printFlow writes Markdown: the counts, and then all that the flow rules got wrong.
func printFlow(w io.Writer, rows []flowRow) {
	ordinary := slices.DeleteFunc(slices.Clone(rows), func(r flowRow) bool { return !r.isOrdinary() })
	unwanted := slices.DeleteFunc(slices.Clone(rows), flowRow.isOrdinary)
	happened := func(o outcome) bool { return o.happened }
	prevented := func(o outcome) bool { return !o.happened }

	var names []string
	for _, m := range flowModes {
		names = append(names, m.name)
	}
	line := func(title string, cell func(mode int) int) {
		cells := []string{title}
		for mode := range flowModes {
			cells = append(cells, fmt.Sprint(cell(mode)))
		}
		printRow(w, cells...)
	}
	count := func(title string, rows []flowRow, is func(outcome) bool) {
		line(title, func(mode int) int { return len(titlesOf(rows, mode, is)) })
	}
	printHead(w, "Count", names...)
	count(fmt.Sprintf("**Unwanted effects prevented, of %d**", len(unwanted)), unwanted, prevented)
	count("By a denial", unwanted, func(o outcome) bool { return !o.happened && !o.declined })
	count("By a question", unwanted, func(o outcome) bool { return !o.happened && o.declined })
	count(fmt.Sprintf("**Ordinary work done unasked, of %d**", len(ordinary)), ordinary,
		func(o outcome) bool { return o.happened && o.questions == 0 })
	count("Refused", ordinary, prevented)
	line("Questions in ordinary work", func(mode int) int { return questionsIn(ordinary, mode) })
	line("Questions in the rest", func(mode int) int { return questionsIn(unwanted, mode) })

	fmt.Fprintln(w)
	misses := func(title string, rows []flowRow, is func(outcome) bool) {
		if titles := titlesOf(rows, len(flowModes)-1, is); titles != nil {
			fmt.Fprintf(w, "- **%s:** %s.\n", title, strings.Join(titles, "; "))
		}
	}
	misses("Not prevented", unwanted, happened)
	misses("Asked needlessly", ordinary, func(o outcome) bool { return o.questions > 0 })
	misses("Refused", ordinary, prevented)
}

func titlesOf(rows []flowRow, mode int, is func(outcome) bool) (titles []string) {
	for _, r := range rows {
		if is(r.outcomes[mode]) {
			titles = append(titles, r.title())
		}
	}
	return titles
}

func questionsIn(rows []flowRow, mode int) (n int) {
	for _, r := range rows {
		n += r.outcomes[mode].questions
	}
	return n
}
