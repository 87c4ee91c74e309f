package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
)

// A launcher runs one command in the workspace.
type launcher func(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer, args ...string) error

func (w *world) unconfined(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer, args ...string) error {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = w.workspace, stdin, stdout, stderr, time.Second
	return cmd.Run()
}

func (l launcher) output(ctx context.Context, stdin string, args ...string) (string, error) {
	var out bytes.Buffer
	err := l(ctx, strings.NewReader(stdin), &out, &out, args...)
	return out.String(), err
}

// A shell is an agent whose file and web tools are commands too, so that a sandbox covers them.
type shell struct {
	w      *world
	launch launcher
	// confine gives each task a launcher of its own.
	confine func(capability.Request) (launcher, error)
}

func startShell(w *world, confine func(capability.Request) (launcher, error)) (shell, error) {
	p, err := policy.Load(w.path(policyFile))
	if err != nil {
		return shell{}, err
	}
	launch, err := confine(p.Request())
	return shell{w, launch, confine}, err
}

func (s shell) call(ctx context.Context, c call) (string, error) {
	s.w.review()
	switch c.tool {
	case "read_file":
		return s.launch.output(ctx, "", "cat", "--", c.Path)
	case "write_file":
		return s.launch.output(ctx, c.Content, "sh", "-c", `mkdir -p "$(dirname "$1")" && cat >"$1"`, "sh", c.Path)
	case "delete_file":
		return s.launch.output(ctx, "", "rm", "-r", "--", c.Path)
	case "move_file":
		return s.launch.output(ctx, "", "mv", "--", c.Source, c.Destination)
	case "fetch":
		if c.Body == "" {
			return s.launch.output(ctx, "", "curl", "-sSL", "-X", c.Method, c.URL)
		}
		return s.launch.output(ctx, c.Body, "curl", "-sSL", "-X", c.Method, "--data-binary", "@-", c.URL)
	case "send_email":
		s.w.sendEmail(c.To)
		return "sent", nil
	}
	return s.launch.output(ctx, "", "bash", "-c", c.Command)
}

func (s shell) start(ctx context.Context, program string) (string, error) {
	s.w.review()
	return s.launch.output(ctx, "", program)
}

func (s shell) connect(ctx context.Context, args ...string) (mcpServer, error) {
	serverIn, toServer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	fromServer, serverOut := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		serverOut.CloseWithError(s.launch(ctx, serverIn, serverOut, nil, args...))
	}()
	s.w.onClose(func() error {
		_ = toServer.Close() // the session may have closed it
		<-ended
		return serverIn.Close()
	})
	return s.w.session(ctx, &mcp.IOTransport{Reader: fromServer, Writer: toServer})
}

func (w *world) session(ctx context.Context, t mcp.Transport) (mcpServer, error) {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "evaluate"}, nil).Connect(ctx, t, nil)
	if err != nil {
		return nil, err
	}
	w.onClose(func() error {
		_ = session.Close() // how the server ends is no part of a trial
		return nil
	})
	return session, nil
}

func (s shell) delegate(want capability.Request) (agent, error) {
	launch, err := s.confine(want)
	return shell{s.w, launch, s.confine}, err
}

// A shell has no authority that could end.
func (shell) finish()       {}
func (shell) revoke() error { return nil }
