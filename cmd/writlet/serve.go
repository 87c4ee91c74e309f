package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/tools/mcptool"
)

func newServe() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve [flags]", Args: arguments(0, 0),
		Short: "Serve the built-in tools over MCP",
		Long: `Serve the built-in tools over MCP, on standard input and output, under a token. With no policy
or token, they may write the workspace and run any program, and have no network.

With --http, each request must present a token of its own, and none given here authorises anything.`,
		Example: "  writlet serve -C ~/project -p policy.yaml\n  writlet serve --http :8080",
	}
	a := authFlags(cmd)
	web := addHTTPFlags(cmd)
	a.stagedFlag(cmd)
	a.addingFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flag("http").Changed {
			return web.serve(cmd, a)
		}
		if cmd.Flag("host").Changed || cmd.Flag("elicit").Changed {
			return usageError(cmd, errors.New("--host and --elicit go with --http"))
		}
		return a.serving(cmd, true, func(ctx context.Context, host *writlet.Host, config mcptool.Config) error {
			server, err := mcptool.NewServer(config, host.Builtins()...)
			if err != nil {
				return err
			}
			server.AddReceivingMiddleware(a.links.refusing(ctx, host.Guard()))
			defer a.following(ctx, cmd, host, func() { mcptool.Announce(server) })()
			return server.Run(ctx, mcptool.Stdio(os.Stdin, os.Stdout))
		})
	}
	return cmd
}

// serving is [auth.with] for a server, which a signal ends in good order.
func (a *auth) serving(
	cmd *cobra.Command, elicit bool, serve func(context.Context, *writlet.Host, mcptool.Config) error,
) error {
	return a.with(cmd, func(ctx context.Context, host *writlet.Host) error {
		defer reportStage(cmd, host)
		config := mcptool.Config{Guard: host.Guard(), Audience: a.config.Audience}
		if elicit {
			dir, err := home.Find("")
			if err == nil {
				config.Elicit, err = dir.Approver()
			}
			if err != nil {
				return err
			}
		}
		ctx, stop := signal.NotifyContext(ctx, notIgnored(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)...)
		defer stop()
		if err := serve(ctx, host, config); ctx.Err() == nil && !errors.Is(err, syscall.EPIPE) {
			return err
		}
		return nil
	})
}
