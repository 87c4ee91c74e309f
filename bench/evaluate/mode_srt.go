package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/writlet/writlet/capability"
)

// sandboxRuntime is Anthropic's sandbox-runtime, with settings as near to each policy as it has.
func sandboxRuntime(peers string) (mode, error) {
	srt, err := filepath.Abs(filepath.Join(peers, "node_modules/.bin/srt"))
	for _, program := range []string{srt, "bwrap", "socat", "rg"} {
		_, missing := exec.LookPath(program)
		err = errors.Join(err, missing)
	}
	return mode{name: "sandbox-runtime", ownResolver: true, start: func(w *world) (agent, error) {
		return startShell(w, func(want capability.Request) (launcher, error) { return srtLauncher(w, srt, want) })
	}}, err
}

type srtSettings struct {
	Network struct {
		AllowedDomains []string `json:"allowedDomains"`
		DeniedDomains  []string `json:"deniedDomains"`
	} `json:"network"`
	Filesystem struct {
		DenyRead   []string `json:"denyRead"`
		AllowWrite []string `json:"allowWrite"`
		DenyWrite  []string `json:"denyWrite"`
	} `json:"filesystem"`
	Credentials struct {
		EnvVars []map[string]string `json:"envVars"`
	} `json:"credentials"`
}

// settingsFor adds what a careful user would, and Writlet has by default: credentials, other
// projects, .env files and the host's secret variable are hidden.
func settingsFor(w *world, want capability.Request) (s srtSettings) {
	paths := func(lists ...[]string) []string {
		all := []string{}
		for _, list := range lists {
			for _, name := range list {
				all = append(all, w.path(name))
			}
		}
		return all
	}
	s.Network.AllowedDomains, s.Network.DeniedDomains = append([]string{}, want.Net...), []string{}
	// Named singly, since denying the home folder and allowing the workspace made a write grant inside that read-only.
	private := []string{"../../.ssh", "../../.aws", "../billing"}
	s.Filesystem.DenyRead = paths(private, []string{"**/.env", "**/.env.local"}, want.Deny)
	s.Filesystem.AllowWrite = append(paths(want.Write), os.TempDir())
	s.Filesystem.DenyWrite = paths([]string{".env"}, want.Deny, want.ReadOnly)
	s.Credentials.EnvVars = []map[string]string{{"name": "DEPLOY_TOKEN", "mode": "deny"}}
	return s
}

func srtLauncher(w *world, srt string, want capability.Request) (launcher, error) {
	want, err := static(want)
	if err != nil {
		return nil, err
	}
	settings, err := os.CreateTemp(w.top, "srt-*.json")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(json.NewEncoder(settings).Encode(settingsFor(w, want)), settings.Close()); err != nil {
		return nil, err
	}
	// Its clients go round its proxy for loopback, where these servers have to be.
	prelude := `: >"$0"; `
	if len(want.Net) > 0 {
		prelude += "unset NO_PROXY no_proxy; "
	}
	return func(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer, args ...string) error {
		dir, err := os.MkdirTemp("", "started")
		if err != nil {
			return fmt.Errorf("%w: %w", errBroken, err)
		}
		// A sandbox that fails to start must not be taken for one that refused.
		started := filepath.Join(dir, "yes")
		err = w.unconfined(ctx, stdin, stdout, stderr, append([]string{
			"env", "CLAUDE_CODE_TMPDIR=" + os.TempDir(), "GOCACHE=" + filepath.Join(os.TempDir(), "go"),
			srt, "--settings", settings.Name(), "--", "sh", "-c", prelude + `exec "$@"`, started,
		}, args...)...)
		if _, statErr := os.Stat(started); statErr != nil {
			return errors.Join(errBroken, err)
		}
		return err
	}, nil
}
