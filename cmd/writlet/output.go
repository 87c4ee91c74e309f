package main

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/printable"
)

// A checkedWriter remembers its first failure, so that no command can lose its
// output and still exit 0.
type checkedWriter struct {
	to  io.Writer
	err error
}

func (w *checkedWriter) Write(data []byte) (n int, err error) {
	if w.err == nil {
		n, w.err = w.to.Write(data)
	}
	return n, w.err
}

// check returns the error for a command that wrote to w and returned err.
func (w *checkedWriter) check(err error) error {
	switch {
	case w.err == nil, err != nil && !errors.Is(err, w.err) && !errors.Is(err, errReported):
		return err
	case errors.Is(w.err, syscall.EPIPE):
		return exit{statusBrokenPipe, errReported} // the reader has all that it wants
	}
	return w.err
}

func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

// printJSON prints v on one line.
func printJSON(cmd *cobra.Command, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	_, err = cmd.OutOrStdout().Write(append(printable.JSON(data), '\n'))
	return err
}

// printableLines keeps a message's own line ends, and escapes all else that a
// terminal would act on.
func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable.Text(line)
	}
	return strings.Join(lines, "\n")
}

// A verdict is the answer of "check" and "token verify".
type verdict struct {
	Allowed bool   `json:"allowed"`
	Reason  string `json:"reason"`
	Name    string `json:"name,omitempty"`
	Target  string `json:"target,omitempty"`
	Rule    string `json:"rule,omitempty"`
	Link    string `json:"link,omitempty"`
	Grant   string `json:"grant,omitempty"`
	Step    string `json:"step,omitempty"`
}

func refusal(err error) verdict {
	v := verdict{Reason: "denied: " + strings.TrimPrefix(err.Error(), "denied: ")}
	if invalid, ok := errors.AsType[*delegation.InvalidError](err); ok {
		v.Step = invalid.Step
	}
	if d, ok := errors.AsType[*capability.Denial](err); ok {
		v.Name, v.Target, v.Rule, v.Link = d.Name, d.Target, d.Rule, d.Link
		if d.Hint() != nil {
			v.Grant = d.Missing.String()
		}
	}
	return v
}

// answer prints whether err allows or denies. Any other error is no answer.
func answer(cmd *cobra.Command, asJSON bool, why string, err error) error {
	v := verdict{Allowed: true, Reason: "allowed: " + why}
	if errors.Is(err, capability.ErrDenied) {
		v = refusal(err)
	} else if err != nil {
		return err
	}
	if asJSON {
		err = printJSON(cmd, v)
	} else {
		_, err = cmd.OutOrStdout().Write([]byte(printable.Text(v.Reason) + "\n"))
	}
	if err == nil && !v.Allowed {
		return answeredNo
	}
	return err
}
