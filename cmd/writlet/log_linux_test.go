package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/writlet/writlet/provenance"
)

// logWithDenials returns a log's folder, and a function that adds a denial to it.
func logWithDenials(t *testing.T) (dir string, deny func(tool string)) {
	dir = filepath.Join(t.TempDir(), "log")
	log, err := provenance.Open(dir, provenance.Config{KeyDir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = log.Close() })
	return dir, func(tool string) {
		if _, err := log.Commit(provenance.Record{Kind: provenance.KindCall, Tool: tool,
			Decision: provenance.Denied}); err != nil {
			t.Fatal(err)
		}
	}
}

func TestLogColoursATerminal(t *testing.T) {
	dir, deny := logWithDenials(t)
	deny("pay")
	for setting, want := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=1": false, "TERM=dumb": false} {
		cmd := exec.CommandContext(t.Context(), "writlet", "log", "show", "--log", dir)
		cmd.Env = append(os.Environ(), "TERM=xterm", "NO_COLOR=", setting)
		terminal, err := pty.Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		out, _ := io.ReadAll(terminal) // it ends with an error when the command does
		_ = terminal.Close()
		if err := cmd.Wait(); err != nil || !strings.Contains(string(out), "DENIED") ||
			strings.Contains(string(out), "\x1b[1;31m") != want {
			t.Errorf("with %s, got %q and %v", setting, out, err)
		}
	}
}

func TestLogFollows(t *testing.T) {
	for _, flag := range []string{"--json", "--decision=denied"} {
		dir, deny := logWithDenials(t)
		cmd := exec.CommandContext(t.Context(), "writlet", "log", "show", "--follow", "--log", dir, flag)
		out, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		hung := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
		lines := bufio.NewScanner(out)
		for _, tool := range []string{"first", "second"} {
			if deny(tool); !lines.Scan() || !strings.Contains(lines.Text(), tool) {
				t.Errorf("%s: got %q, want the %s", flag, lines.Text(), tool)
			}
		}
		_ = cmd.Process.Signal(os.Interrupt) // Wait reports on it
		if err := cmd.Wait(); err != nil {
			t.Errorf("%s: after an interrupt: %v", flag, err)
		}
		hung.Stop()
	}
}
