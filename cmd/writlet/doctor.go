package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/tools/exectool"
)

func newDoctor() *cobra.Command {
	cmd := &cobra.Command{
		Use: "doctor", Args: arguments(0, 0),
		Short: "Say what this machine can enforce, and how to get the rest",
		Long: `Say what this machine can enforce, and how to get the rest. It finds out by building a sandbox.
It also checks the state folder, and says what takes room on the disk and how to free it.
The exit status is 0 if the machine has the full sandbox and the state is sound, and otherwise 1.`,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		m := exectool.Diagnose()
		state := examineState(cmd.Context())
		if *asJSON {
			err = printJSON(cmd, struct {
				exectool.Machine
				stateReport
			}{m, state})
		} else {
			_, err = io.WriteString(cmd.OutOrStdout(), printableLines(describeMachine(m)+state.describe()))
		}
		if err == nil && (m.Tier != exectool.TierFull || len(state.Problems) > 0) {
			return answeredNo
		}
		return err
	}
	return cmd
}

func describeMachine(m exectool.Machine) string {
	var b strings.Builder
	row := func(name, value string) { fmt.Fprintf(&b, "%-13s%s\n", name, value) }
	row("sandbox", strings.TrimSuffix(string(m.Tier)+": "+m.Why, ": "))
	if m.Landlock > 0 {
		row("landlock", fmt.Sprint("version ", m.Landlock))
	}
	row("toolchains", cmp.Or(strings.Join(m.Toolchains, ", "), "none on PATH"))
	row("state", cmp.Or(m.StateDir, "nowhere; set WRITLET_HOME"))
	if len(m.Limits) > 0 {
		b.WriteString("\nLimits:\n")
	}
	for _, name := range slices.Sorted(maps.Keys(m.Limits)) {
		row("  "+name, m.Limits[name])
	}
	if len(m.Differences) > 0 {
		fmt.Fprintf(&b, "\nWithout namespaces:\n  %s\n", strings.Join(m.Differences, "\n  "))
	}
	if len(m.Gaps) > 0 {
		b.WriteString("\nGaps. A command is refused until those of its token are named with --accept:\n")
	}
	for _, gap := range m.Gaps {
		row("  "+gap.Name, gap.Consequence)
		if gap.Without != "" {
			row("", "closed unless accepted; needed for "+gap.Without)
		}
	}
	if len(m.Remedies) > 0 {
		fmt.Fprintf(&b, "\nTo get the full sandbox:\n\n%s\n", strings.Join(m.Remedies, "\n\n"))
	}
	return b.String()
}
