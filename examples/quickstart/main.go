// Quickstart has an orchestrator delegate to two workers, each of which fixes
// its own package of a small Go module and tests it in the sandbox. One oversteps
// and is refused. The workers follow a script, so no model, key or network is needed.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/writlet/writlet"
	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
)

// A task is what a model would work out for itself.
type task struct {
	pkg, bug, fix string
	overreach     string // a file that is not the worker's to change
}

var tasks = []task{
	{pkg: "money", bug: `"%d.%d"`, fix: `"%d.%02d"`},
	{pkg: "words", bug: `strings.Split(s, " ")`, fix: `strings.Fields(s)`, overreach: "money/money_test.go"},
}

func main() {
	if err := inScratchFolder(func(c writlet.Config) error { return run(context.Background(), c, os.Stdout) }); err != nil {
		fmt.Fprintln(os.Stderr, "quickstart:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, config writlet.Config, out io.Writer) error {
	w, err := config.Open() // the default policy: this workspace, any program, no network
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "Two workers are fixing a package each. Go's build cache starts cold.")
	if err := errors.Join(orchestrate(w.Context(ctx), w, out), w.Close()); err != nil {
		return err
	}

	fmt.Fprintln(out, "\nThe log:")
	if err := audit.WriteTree(out, provenance.Read(ctx, w.LogDir(), provenance.Filter{}), audit.Style{Workspace: w.Guard().Workspace()}); err != nil {
		return err
	}
	report, err := provenance.Verify(ctx, w.LogDir(), provenance.VerifyConfig{Key: w.Log().PublicKey()})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nVerified %d records against the log's public key.\n", report.Size)
	return nil
}

func orchestrate(ctx context.Context, w *writlet.Host, out io.Writer) error {
	reports := make([]bytes.Buffer, len(tasks))
	g, ctx := errgroup.WithContext(ctx)
	for i, t := range tasks {
		g.Go(func() error {
			ctx, done, err := w.Delegate(ctx, "fix "+t.pkg, capability.Read("."), capability.Write(t.pkg), capability.Exec())
			if err != nil {
				return err
			}
			defer done() // ends the worker's authority, and its processes
			return work(ctx, w, t, &reports[i])
		})
	}
	err := g.Wait()
	for i, t := range tasks {
		fmt.Fprintf(out, "\nWorker %q:\n%s", t.pkg, &reports[i])
	}
	return err
}

func work(ctx context.Context, w *writlet.Host, t task, report io.Writer) error {
	err := w.Files().Edit(ctx, t.pkg+"/"+t.pkg+".go", func(source []byte) ([]byte, error) {
		return bytes.Replace(source, []byte(t.bug), []byte(t.fix), 1), nil
	})
	if err != nil {
		return err
	}
	if t.overreach != "" {
		// The same token stops the file API and, through the kernel, a shell.
		fmt.Fprintln(report, " ", w.Files().Remove(ctx, t.overreach))
		output, _ := w.Command(ctx, "sh", "-c", "rm "+t.overreach).CombinedOutput()
		fmt.Fprintf(report, "  %s", output)
	}
	output, err := w.Command(ctx, "go", "test", "./"+t.pkg).CombinedOutput()
	fmt.Fprintf(report, "  %s", output)
	return err
}
