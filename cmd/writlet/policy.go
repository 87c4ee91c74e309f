package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/internal/printable"
)

// maxPolicy is enough for the reader to see that a file is over its own limit.
const maxPolicy = 16 << 20

func newPolicy() *cobra.Command {
	cmd := group("policy", "Write, check and compare policies",
		newPolicyInit(), newPolicyAllow(), newPolicyLint(), newPolicyDiff(), newPolicyTest(), newPolicyLearn(), newPolicySchema())
	cmd.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		return refuseEmpty(cmd, "workspace", "policy")
	}
	return cmd
}

func newPolicyInit() *cobra.Command {
	cmd := &cobra.Command{
		Use: "init", Args: arguments(0, 0), Short: "Print a policy for the project in the workspace",
		Example: "  writlet policy init > policy.yaml",
	}
	agent := cmd.Flags().String("agent", "", `print the policy that "run --agent NAME" has, for that `+"`NAME`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		text, err := policy.Init(globalFlag(cmd, "workspace"))
		if err == nil && cmd.Flag("agent").Changed {
			text, err = agentPolicy(cmd, *agent)
		}
		if err == nil {
			_, err = cmd.OutOrStdout().Write(text)
		}
		return err
	}
	return cmd
}

func agentPolicy(cmd *cobra.Command, name string) ([]byte, error) {
	preset, _, err := loadAgent(cmd, name, name)
	if err != nil {
		return nil, err
	}
	p, err := policy.Default().With(preset.Request)
	if err != nil {
		return nil, err
	}
	text, err := policy.Format(p.Request())
	return fmt.Appendf(nil, "# Give --agent %s as well as -p, for the copies of its settings.\n%s", name, text), err
}

func newPolicySchema() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Args: arguments(0, 0), Short: "Print the JSON Schema of a policy, for editors",
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := cmd.OutOrStdout().Write(policy.Schema())
			return err
		},
	}
}

func newPolicyLint() *cobra.Command {
	cmd := &cobra.Command{
		Use: "lint [FILE]", Args: arguments(0, 1), Short: "Find likely mistakes in a policy",
		Long: `Find likely mistakes in a policy, or with no FILE in the default policy, as it resolves in the workspace.
The exit status is 1 if there is a warning or an error.

To accept a finding, put "# lint:allow RULE REASON" at the end of its line, or on the line above.`,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		p, name := policy.Default(), "default policy"
		if len(args) == 1 {
			name = args[0]
			if p, err = policy.Load(fileOrStdin(name)); err != nil {
				return err
			}
		} else {
			cmd.PrintErrln("writlet: no FILE was given, so this checks the default policy")
		}
		findings, err := p.Lint(globalFlag(cmd, "workspace"))
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(cmd, struct {
				Findings []policy.Finding `json:"findings"`
			}{append([]policy.Finding{}, findings...)})
		} else {
			printFindings(cmd, name, findings)
		}
		if err == nil && slices.ContainsFunc(findings, policy.Finding.Fails) {
			return answeredNo
		}
		return err
	}
	return cmd
}

func printFindings(cmd *cobra.Command, file string, findings []policy.Finding) {
	for _, f := range findings {
		place := file
		if f.Line > 0 {
			place = fmt.Sprintf("%s:%d:%d", file, f.Line, f.Column)
		}
		if f.Waived == "" {
			printLine(cmd, "%s: %s: %s [%s]", place, f.Severity, f.Message, f.Rule)
			printLine(cmd, "    fix: %s", f.Fix)
		}
	}
}

// printLine prints one line, whatever its arguments hold.
func printLine(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintln(cmd.OutOrStdout(), printable.Text(fmt.Sprintf(format, args...)))
}
