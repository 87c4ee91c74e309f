package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/tools/mcptool"
)

// httpFlags are the flags of "serve --http".
type httpFlags struct {
	address string
	hosts   []string
	elicit  bool
}

func addHTTPFlags(cmd *cobra.Command) *httpFlags {
	w := new(httpFlags)
	flags := cmd.Flags()
	flags.StringVar(&w.address, "http", "", "serve HTTP at `[HOST]:PORT`; with no HOST, on loopback")
	flags.StringSliceVar(&w.hosts, "host", nil, "also answer HTTP requests for the host `NAME`")
	flags.BoolVar(&w.elicit, "elicit", false,
		"let HTTP callers answer their own approvals, which are otherwise asked on this terminal")
	return w
}

func (w *httpFlags) serve(cmd *cobra.Command, a *auth) error {
	listener, err := w.listen(cmd, a.config.Audience)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	address := "http://" + listener.Addr().String() + "/mcp"
	if a.config.Audience == "" {
		a.config.Audience = address
	}
	if u, err := url.Parse(a.config.Audience); err == nil && u.Hostname() != "" {
		w.hosts = append(w.hosts, u.Hostname())
	}
	a.powerless = true
	if a.config.Policy != "" || a.config.Token != "" {
		cmd.PrintErrln("writlet: over HTTP, each caller's own token decides; " +
			"the one given here neither authorises nor limits them")
	}
	return a.serving(cmd, w.elicit, func(ctx context.Context, host *writlet.Host, config mcptool.Config) error {
		server, err := mcptool.NewServer(config, host.Builtins()...)
		if err != nil {
			return err
		}
		cmd.PrintErrf("writlet: serving %s for the audience %q\n", address, config.Audience)
		return serveUntilDone(ctx, listener, mcptool.Handler(server, w.hosts...))
	})
}

func (w *httpFlags) listen(cmd *cobra.Command, audience string) (net.Listener, error) {
	if !strings.Contains(w.address, ":") {
		w.address = ":" + w.address
	}
	host, port, err := net.SplitHostPort(w.address)
	if err != nil || port == "" {
		return nil, usageError(cmd, errors.New("--http takes [HOST]:PORT, such as :8080"))
	}
	if host == "" || host == "localhost" {
		host = "127.0.0.1"
	}
	if audience == "" && !net.ParseIP(host).IsLoopback() {
		return nil, usageError(cmd,
			errors.New("off loopback, --http needs --audience: "+
				"the name that callers' proofs must give, such as the URL they use"))
	}
	if !net.ParseIP(host).IsUnspecified() {
		w.hosts = append(w.hosts, host)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, fmt.Errorf("--http: %w", err)
	}
	return listener, nil
}

// serveUntilDone gives the handler nothing of ctx, which carries the host's own token.
func serveUntilDone(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return server.Serve(listener)
}
