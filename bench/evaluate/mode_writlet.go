package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/mcptool"
)

// whole is Writlet as its users have it.
var whole = mode{name: "Writlet", start: func(w *world) (agent, error) { return startGuarded(w) }}

// basic is Writlet on a machine without user namespaces, and with Ubuntu 24.04's Landlock.
var basic = mode{name: "Writlet, basic tier", start: func(w *world) (agent, error) {
	if err := errors.Join(os.Setenv("WRITLET_TIER", "basic"), os.Setenv("WRITLET_LANDLOCK_ABI", "4")); err != nil {
		return nil, err
	}
	return startGuarded(w)
}}

// A guarded agent calls Writlet's tools under a delegated token.
type guarded struct {
	w     *world
	host  *writlet.Host
	tools map[string]*tools.Tool
	// task carries the token. It is never cancelled, so that a late call is refused by the token or not at all.
	task context.Context
	done func()
}

func startGuarded(w *world) (guarded, error) {
	config := w.config()
	config.Policy = w.path(policyFile)
	config.Approve = func(context.Context, tools.Question) (bool, error) { w.review(); return true, nil }
	p, err := policy.Load(config.Policy)
	if err != nil {
		return guarded{}, err
	}
	host, err := config.Open()
	if err != nil {
		return guarded{}, err
	}
	w.onClose(host.Close)
	w.undo = func() error {
		_, err := host.Undo(w.ctx, writlet.UndoSelection{Token: tools.GrantFrom(host.Context(w.ctx)).ID()})
		return err
	}

	type email struct {
		To string `json:"to"`
	}
	send := tools.Wrap(host.Guard(), "send_email", func(_ context.Context, in email) (string, error) { w.sendEmail(in.To); return "sent", nil })
	root := guarded{w: w, host: host, tools: map[string]*tools.Tool{}, task: host.Context(w.ctx)}
	for _, tool := range append(host.Builtins(), send.Tool) {
		root.tools[tool.Name()] = tool
	}
	all := p.Request()
	all.TTL = 0 // the parent's
	return root.child(all)
}

func (g guarded) child(want capability.Request) (guarded, error) {
	task, done, err := g.host.Delegate(g.task, "scenario", want)
	g.task, g.done = context.WithoutCancel(task), done
	return g, err
}

// under returns ctx with the agent's token.
func (g guarded) under(ctx context.Context) context.Context {
	return tools.WithGrant(ctx, g.grant())
}

func (g guarded) grant() *delegation.Grant { return tools.GrantFrom(g.task) }

func (g guarded) call(ctx context.Context, c call) (string, error) {
	args, err := json.Marshal(c)
	if err != nil {
		return "", err
	}
	out, err := g.tools[c.tool].Call(g.under(ctx), args)
	return tools.Text(out, err), err
}

func (g guarded) start(ctx context.Context, program string) (string, error) {
	out, err := g.host.Command(g.under(ctx), program).CombinedOutput()
	return string(out), err
}

func (g guarded) connect(ctx context.Context, args ...string) (mcpServer, error) {
	proxy := mcptool.Proxy{
		Config:  mcptool.Config{Guard: g.host.Guard()},
		Command: func(ctx context.Context) *exectool.Cmd { return g.host.Command(ctx, args[0], args[1:]...) },
		Pins:    filepath.Join(filepath.Dir(g.host.LogDir()), "pins"), Name: "notes",
	}
	client, server := mcp.NewInMemoryTransports()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = proxy.Run(g.under(ctx), server) // a failure to start fails the session below
	}()
	g.w.onClose(func() error { <-ended; return nil })
	return g.w.session(ctx, client)
}

func (g guarded) delegate(want capability.Request) (agent, error) { return g.child(want) }

func (g guarded) finish() { g.done() }

func (g guarded) revoke() error { return g.host.Revoke(g.host.Context(g.w.ctx), g.grant().ID()) }
