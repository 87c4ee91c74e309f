package policy

import (
	"slices"
	"strings"

	"github.com/writlet/writlet/internal/spelling"
)

const waiverWord = "lint:allow"

// A waiver is a comment of the form "# lint:allow RULE REASON".
type waiver struct {
	rule, reason string
	line         int
	// about is the line that it ends, or else the next that is not a comment.
	about int
}

// Only a line's first "#" outside quotes begins a comment.
var waiverComment = lazyRegexp(`^(?:(?:[^#"']|"(?:[^"\\]|\\.)*"|'[^']*')*\s)?#\s*` + waiverWord +
	`(?:\s+(\S+)(.*))?\s*$`)

func waiversIn(lines [][]rune) []waiver {
	var all []waiver
	about := 0
	for i, runes := range slices.Backward(lines) {
		line := strings.TrimSpace(string(runes))
		if !strings.HasPrefix(line, "#") {
			about = i + 1
		}
		if !strings.Contains(line, waiverWord) {
			continue
		}
		if m := waiverComment().FindStringSubmatch(line); m != nil {
			all = append(all, waiver{strings.TrimRight(m[1], ":,"), strings.Trim(m[2], " \t:-"), i + 1, about})
		}
	}
	return all
}

// waive applies the file's waivers, and reports those that do nothing.
func (l *linter) waive() {
	byLine := map[int][]int{}
	for i, f := range l.findings {
		byLine[f.Line] = append(byLine[f.Line], i)
	}
	for _, w := range l.policy.waivers {
		used := false
		for _, i := range byLine[w.about] {
			if f := &l.findings[i]; f.Rule == w.rule && f.Line != 0 {
				f.Waived, used = w.reason, true
			}
		}
		f := Finding{Rule: ruleWaiver, Severity: SeverityWarning, Line: w.line, Column: 1}
		switch err := spelling.Check("rule", w.rule, lintRules); {
		case err != nil:
			f.Message = "this waives nothing: " + err.Error()
			f.Fix = "write " + waiverWord + " RULE REASON"
		case w.reason == "":
			f.Message, f.Fix = "this waives nothing, since it gives no reason", "say why, after the rule's name"
		case !used:
			f.Severity = SeverityNote
			f.Message = "there is no such finding here to waive"
			f.Fix =
				"remove it, or move it to the finding's line"
		default:
			continue
		}
		l.findings = append(l.findings, f)
	}
}
