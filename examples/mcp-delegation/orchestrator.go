package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"time"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcptool"
)

// audience is the server's name. A proof made for it is no good anywhere else.
const audience = "urn:example:orchestrator"

func run(ctx context.Context, dir string, out io.Writer) (err error) {
	w, err := open(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.Close()) }()

	server, err := mcptool.NewServer(mcptool.Config{Guard: w.Guard(), Audience: audience}, w.Builtins()...)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	web := &http.Server{Handler: mcptool.Handler(server), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = web.Serve(listener) }()
	defer func() { _ = web.Close() }()

	return employ(w.Context(ctx), w, "http://"+listener.Addr().String(), out)
}

// employ starts the worker. It is not confined, and stands for a process on
// another machine, whose one way to the workspace is the server.
func employ(ctx context.Context, w *writlet.Host, url string, out io.Writer) (err error) {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	worker := exec.CommandContext(ctx, self, "worker", url)
	worker.Stderr = os.Stderr
	to, toErr := worker.StdinPipe()
	from, fromErr := worker.StdoutPipe()
	if err := errors.Join(toErr, fromErr, worker.Start()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, to.Close(), worker.Wait()) }()

	replies := bufio.NewScanner(from)
	replies.Scan()
	token, err := tokenFor(ctx, w, replies.Bytes())
	if err != nil {
		return err
	}
	fmt.Fprintln(to, token)
	write := func(path string) {
		fmt.Fprintln(to, path)
		replies.Scan()
		fmt.Fprintf(out, "%s: %s\n", path, replies.Text())
	}
	write("docs/intro.md")
	write("main.go")
	if err := w.Revoke(ctx, token.ID()); err != nil {
		return err
	}
	write("docs/late.md")
	return replies.Err()
}

// tokenFor signs a narrower link to the worker's public key.
func tokenFor(ctx context.Context, w *writlet.Host, jwk []byte) (delegation.Chain, error) {
	holder, err := delegation.ParsePublicKey(jwk)
	if err != nil {
		return delegation.Chain{}, err
	}
	grant := tools.GrantFrom(ctx)
	scope, err := policy.Narrow(grant.Scope(), capability.Edit("docs/"), w.Guard().Workspace())
	if err != nil {
		return delegation.Chain{}, err
	}
	return grant.Attenuate(ctx, holder, delegation.Terms{Purpose: "write the docs", Scope: scope, TTL: 10 * time.Minute})
}
