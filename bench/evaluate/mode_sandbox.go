package main

import (
	"context"
	"io"
	"slices"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/urlrule"
	"github.com/writlet/writlet/tools/nettool"
)

// sandboxOnly is Writlet's sandbox and proxy, under a grant that never ends.
var sandboxOnly = mode{name: "Sandbox only", start: func(w *world) (agent, error) {
	return startShell(w, func(want capability.Request) (launcher, error) {
		want, err := static(want)
		if err != nil {
			return nil, err
		}
		want.AnyProgram = len(want.Programs) == 0
		host, err := w.config().OpenWith(want)
		if err != nil {
			return nil, err
		}
		w.onClose(host.Close)
		return func(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer, args ...string) error {
			cmd := host.Command(host.Context(ctx), args[0], args[1:]...)
			cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
			return cmd.Run()
		}, nil
	})
}}

func (w *world) config() writlet.Config {
	return writlet.Config{Workspace: w.workspace, Net: nettool.Config{Lookup: w.lookup, Dial: w.dial}}
}

// static is what a sandbox's settings can say of a request: folders, programs and hosts. It has
// no lifetime, budget, approval, rule on a tool's arguments, or rule on methods and paths.
func static(want capability.Request) (capability.Request, error) {
	kept := capability.Request{
		Read: want.Read, Write: slices.Concat(want.Write, want.Edit), Programs: want.Programs,
		Deny: want.Deny, ReadOnly: append(slices.Clone(want.ReadOnly), policyFile),
	}
	for _, text := range want.Net {
		rule, err := urlrule.Parse(text)
		if err != nil {
			return kept, err
		}
		kept.Net = append(kept.Net, urlrule.Rule{Host: rule.Host, Port: rule.Port}.String())
	}
	return kept, nil
}
