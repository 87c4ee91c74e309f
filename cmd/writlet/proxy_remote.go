package main

import (
	"context"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/internal/printable"
	"github.com/writlet/writlet/tools/mcptool"
)

// remoteFlags returns a function that gives the remote server that the arguments name, or nil for a command.
func remoteFlags(cmd *cobra.Command) func(args []string) (*mcptool.Remote, error) {
	remote := &mcptool.Remote{SignIn: func(_ context.Context, page string) error {
		cmd.PrintErrln("writlet: to sign in to the server, open", printable.Text(page))
		openInBrowser(page)
		return nil
	}}
	flags := cmd.Flags()
	flags.StringVar(&remote.Bearer, "bearer", "", "of the secrets bound to the URL, send `NAME` as the bearer token")
	flags.StringVar(&remote.ClientID, "client-id", "", "sign in as the OAuth client `ID`, and register none")
	return func(args []string) (*mcptool.Remote, error) {
		scheme, _, hasScheme := strings.Cut(args[0], "://")
		if !hasScheme || strings.Contains(scheme, "/") {
			if flags.Changed("bearer") || flags.Changed("client-id") {
				return nil, usageError(cmd, errors.New("--bearer and --client-id go with a URL"))
			}
			return nil, nil
		}
		if len(args) > 1 {
			return nil, usageError(cmd, errors.New("a URL takes no arguments; put flags before it"))
		}
		remote.URL = args[0]
		return remote, refuseEmpty(cmd, "bearer", "client-id")
	}
}

// remoteName is what a remote server's pins are kept under. It leaves out the query, which may hold a key.
func remoteName(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "(not a URL)" // which the proxy refuses
	}
	return (&url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: u.Path}).String()
}

// openInBrowser does not report a failure, since the URL has been printed. No shell reads the URL.
func openInBrowser(page string) {
	opener := []string{"xdg-open"}
	switch runtime.GOOS {
	case "darwin":
		opener = []string{"open"}
	case "windows":
		opener = []string{"rundll32", "url.dll,FileProtocolHandler"}
	}
	if own := strings.Fields(os.Getenv("BROWSER")); len(own) > 0 {
		opener = own
	}
	browser := exec.Command(opener[0], append(opener[1:], page)...)
	if browser.Start() == nil {
		go func() { _ = browser.Wait() }()
	}
}
