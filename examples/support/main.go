// Support is an HTTP service for two tenants, whose agent refunds orders and sends mail under
// policy.yaml. It listens on loopback, plays a few customers against itself, and verifies its log.
// A script stands in for the model, so no key or network is needed.
package main

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "support:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) (err error) {
	home, err := os.MkdirTemp("", "writlet-support-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(home)) }()
	_, signer, err := ed25519.GenerateKey(nil) // a real service keeps its key
	if err != nil {
		return err
	}
	s, err := openService(home, signer, newShop())
	if err != nil {
		return err
	}
	if err := errors.Join(serveDemo(ctx, s.handler(), out), s.host.Close()); err != nil {
		return err
	}
	result, err := s.verify(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nThe log: %s\n", strings.Join(result.Summary(), "\n"))
	return nil
}

func serveDemo(ctx context.Context, handler http.Handler, out io.Writer) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // if it fails, so does the demo
	err = demo(client{"http://" + listener.Addr().String()}, out)
	return errors.Join(err, server.Shutdown(ctx))
}
