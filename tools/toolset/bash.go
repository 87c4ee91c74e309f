package toolset

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/internal/spec"
)

const (
	defaultTimeout = 2 * time.Minute
	maxSeconds     = 7 * 24 * 60 * 60
)

type bashArgs struct {
	Command    string   `json:"command" jsonschema:"The command, as for bash -c."`
	Dir        filename `json:"dir,omitempty" jsonschema:"The folder to run it in. The default is the workspace."`
	Timeout    int      `json:"timeout,omitempty" jsonschema:"Limit in seconds: by default 120, or none for a job."`
	Background bool     `json:"background,omitempty" jsonschema:"Get a job id at once, for a server or a long task."`
}

func (s *set) bashTool() *tools.Tool {
	return define(s, builtin.Bash,
		"Run a shell command in a sandbox, and get its output and errors together; "+
			"long output keeps its start and end. "+
			"Each call is a new shell with no input, and whatever it leaves running is ended after 3 seconds: "+
			"use background, not &. "+
			"It can reach only the files, programs and hosts that the permissions tool lists, and a private /tmp.",
		s.bash, func(ctx context.Context, in bashArgs) error {
			return s.checkProgram(ctx, s.commandLine(ctx, in.Command)[0], in.Dir)
		})
}

func (s *set) bash(ctx context.Context, in bashArgs) (string, error) {
	timeout, err := seconds("timeout", in.Timeout)
	if err != nil {
		return "", err
	}
	if strings.TrimSpace(in.Command) == "" {
		return "", errors.New("the command is empty")
	}
	args := s.commandLine(ctx, in.Command)
	cmd := s.runner.Command(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Limits.Time = string(in.Dir), timeout
	if in.Background {
		return startJob(ctx, cmd)
	}
	var output ends
	cmd.Stdout, cmd.Stderr, cmd.Limits.Time = &output, &output, cmp.Or(timeout, defaultTimeout)
	if err = cmd.Run(); errors.Is(err, syscall.E2BIG) {
		return "", fmt.Errorf("%w; write the text to a file with write_file", err)
	}
	return outcome(output.String(), cmd.Result, err)
}

func seconds(name string, n int) (time.Duration, error) {
	if n < 0 || n > maxSeconds {
		return 0, fmt.Errorf("%s is in seconds, from 0 to %d", name, maxSeconds)
	}
	return time.Duration(n) * time.Second, nil
}

// outcome adds to a command's output what the sandbox has to say of it.
func outcome(output string, result *exectool.Result, err error) (string, error) {
	if result != nil {
		for _, note := range result.Notes() {
			output = endLine(output) + "[" + note + "]\n"
		}
	}
	if exit, ok := errors.AsType[*exectool.ExitError](err); ok {
		brief := *exit.Result // its denials are among the notes
		brief.Denials = nil
		shorter := *exit
		shorter.Result = &brief
		err = &shorter
	}
	if err != nil {
		return "", &spec.Failure{Err: err, Output: output}
	}
	return output, nil
}

func endLine(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

// commandLine uses a shell if the token allows one. A token that lists only
// other programs can still run a command that needs none.
func (s *set) commandLine(ctx context.Context, command string) []string {
	for _, shell := range []string{"bash", "sh"} {
		if s.checkProgram(ctx, shell, "") == nil {
			return shellLine(shell, command)
		}
	}
	if words := plainWords(command); len(words) > 0 {
		return words
	}
	return []string{"bash", "-c", command}
}

// maxArgument is below the 128 KiB that Linux allows one argument.
const maxArgument = 120 << 10

// shellLine gives a long command, such as one with a heredoc, in parts that the shell joins.
// So all of it is still approved and logged, and its input is still empty.
func shellLine(shell, command string) []string {
	if len(command) <= maxArgument {
		return []string{shell, "-c", command}
	}
	var parts []string
	script := `eval "set --; `
	for rest := []byte(command); len(rest) > 0; {
		part := head(rest, maxArgument)
		if end := bytes.LastIndexByte(part, '\n'); len(part) < len(rest) && end > 0 {
			part = part[:end+1] // the log would not know a credential that is cut in two
		}
		parts, rest = append(parts, string(part)), rest[len(part):]
		script += fmt.Sprintf("${%d}", len(parts))
	}
	return append([]string{shell, "-c", script + `"`, shell}, parts...)
}

// checkProgram goes by the host's PATH. The sandbox decides again on the file
// that it starts.
func (s *set) checkProgram(ctx context.Context, name string, dir filename) error {
	if filepath.Base(name) == name {
		found, err := exec.LookPath(name)
		if err != nil {
			return fmt.Errorf("program %.80q is not on PATH", name)
		}
		name = found
	} else if !filepath.IsAbs(name) {
		name = filepath.Join(string(dir), name)
	}
	program := capability.Effect{Kind: capability.EffectExec, Target: disk.ToToken(s.locate(ctx, name).Path)}
	return s.planner(ctx).Check(program)
}

// plainWords splits a command that uses no more of a shell than its quotes, and
// returns nil for any other. It decides nothing: it only avoids a misreading.
func plainWords(command string) []string {
	var words []string
	var word strings.Builder
	var quote rune
	var inWord bool
	for _, r := range strings.TrimSpace(command) + " " {
		switch {
		case quote != 0 && r == quote:
			quote = 0
		case quote == '\'' || quote == '"' && !strings.ContainsRune("$`\\", r):
			word.WriteRune(r)
		case strings.ContainsRune("|&;<>()$`\\*?[{#\n", r), r == '~' && !inWord, r == '=' && words == nil:
			return nil
		case r == '\'' || r == '"':
			quote, inWord = r, true
		case r != ' ' && r != '\t':
			word.WriteRune(r)
			inWord = true
		case inWord:
			words, inWord = append(words, word.String()), false
			word.Reset()
		}
	}
	if quote != 0 {
		return nil
	}
	return words
}
