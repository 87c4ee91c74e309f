package main

import (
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
		Use: "proxy [flags] -- SERVER [ARG...]", Args: arguments(1, math.MaxInt),
		Short: "Start an MCP server confined, and guard its calls",
		Long: `Start a stdio MCP server that the kernel holds to a token, and stand between it and the client on
standard input and output. The client gets only the tools that the policy names under "tools".

Each tool's definition is pinned when it is first seen. One that changes is withheld until it is accepted.`,
		Example: "  writlet proxy -p policy.yaml -- node server.js\n  writlet proxy pins",
	}
	cmd.AddCommand(newPins(), newAccept())
	a, flags := authFlags(cmd), cmd.Flags()
	flags.SetInterspersed(false)
	var proxy mcptool.Proxy
	flags.StringVar(&proxy.Name, "name", "", "keep the server's pins under `NAME`, and not under its command line and workspace")
	flags.DurationVar(&proxy.Timeout, "timeout", 5*time.Minute, "how long the server has for each answer")
	sensitive := flags.StringSlice("sensitive", nil, "keep the value of the argument `NAME` out of the log")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if proxy.Timeout <= 0 {
			return usageError(cmd, errors.New("--timeout must be above zero"))
		}
		if proxy.Pins, err = pinsDir(); err != nil {
			return err
		}
		proxy.Notify = func(message string) { cmd.PrintErrln("writlet:", printableLines(message)) }
		return a.serving(cmd, true, func(ctx context.Context, host *writlet.Host, config mcptool.Config) error {
			proxy.Config = config
			proxy.Options = func(string) []tools.Option { return []tools.Option{tools.Sensitive(*sensitive...)} }
			return runProxy(ctx, host, proxy, args)
		})
	}
	return cmd
}

func runProxy(ctx context.Context, host *writlet.Host, proxy mcptool.Proxy, args []string) error {
	if proxy.Name == "" {
		proxy.Name = fmt.Sprintf("%q in %q", args, host.Guard().Workspace())
	}
	proxy.Command = func(ctx context.Context) *exectool.Cmd {
		server := host.Command(ctx, args[0], args[1:]...)
		server.Stderr = os.Stderr
		return server
	}
	if !slices.ContainsFunc(tools.GrantFrom(ctx).Scope().Names(), func(name string) bool { return !strings.HasPrefix(name, capability.Reserved) }) {
		proxy.Notify(`the token names none of the server's tools; list them in the policy, as in "tools: {search: any}"`)
	}
	return proxy.Run(ctx, mcptool.Stdio(os.Stdin, os.Stdout))
}
