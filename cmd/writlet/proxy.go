package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/mcptool"
)

func newProxy() *cobra.Command {
	cmd := &cobra.Command{
		Use: "proxy [flags] -- SERVER [ARG...] | URL", Args: arguments(1, math.MaxInt),
		Short: "Guard the calls to an MCP server, local or remote",
		Long: `Stand between an MCP server and the client on standard input and output. The client gets only the
tools that the policy names under "tools".

A stdio server is started, and the kernel holds it to the token. A URL is a server on Streamable HTTP:
it needs a "net" grant, and gets the secret that is bound to it as its bearer token. With none, a
server that asks for OAuth is signed in to through a browser.

Each tool's definition is pinned when it is first seen. One that changes is withheld until it is accepted.`,
		Example: `  writlet proxy -p policy.yaml -- node server.js
  writlet proxy -p policy.yaml -- https://example.com/mcp
  writlet proxy pins`,
	}
	cmd.AddCommand(newPins(), newAccept())
	a, flags := authFlags(cmd), cmd.Flags()
	flags.SetInterspersed(false)
	a.addingFlags(cmd)
	var proxy mcptool.Proxy
	flags.StringVar(&proxy.Name, "name", "",
		"keep the server's pins under `NAME`, and not under its URL, or its command line and workspace")
	flags.DurationVar(&proxy.Timeout, "timeout", 5*time.Minute, "how long the server has to answer, or report progress")
	sensitive := flags.StringSlice("sensitive", nil, "keep the value of the argument `NAME` out of the log")
	remoteIn := remoteFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if proxy.Timeout <= 0 {
			return usageError(cmd, errors.New("--timeout must be above zero"))
		}
		if proxy.Remote, err = remoteIn(args); err != nil {
			return err
		}
		if proxy.Pins, err = pinsDir(); err != nil {
			return err
		}
		proxy.Notify = func(message string) { cmd.PrintErrln("writlet:", printableLines(message)) }
		return a.serving(cmd, true, func(ctx context.Context, host *writlet.Host, config mcptool.Config) error {
			proxy.Config = config
			proxy.Options = func(string) []tools.Option { return []tools.Option{tools.Sensitive(*sensitive...)} }
			defer a.following(ctx, cmd, host, nil)() // its server keeps the sandbox that it started in
			return runProxy(ctx, host, proxy, args)
		})
	}
	return cmd
}

func runProxy(ctx context.Context, host *writlet.Host, proxy mcptool.Proxy, args []string) error {
	if proxy.Remote != nil {
		proxy.Name = cmp.Or(proxy.Name, remoteName(proxy.Remote.URL))
		proxy.Remote.Transport = host.Transport()
	} else {
		proxy.Name = cmp.Or(proxy.Name, fmt.Sprintf("%q in %q", args, host.Guard().Workspace()))
		proxy.Command = func(ctx context.Context) *exectool.Cmd {
			server := host.Command(ctx, args[0], args[1:]...)
			server.Stderr = os.Stderr
			return server
		}
	}
	isServers := func(name string) bool { return !strings.HasPrefix(name, capability.Reserved) }
	if !slices.ContainsFunc(tools.GrantFrom(ctx).Scope().Names(), isServers) {
		proxy.Notify(`the token names none of the server's tools; list them in the policy, as in "tools: {search: any}"`)
	}
	return proxy.Run(ctx, mcptool.Stdio(os.Stdin, os.Stdout))
}
