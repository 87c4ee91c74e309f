package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/printable"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
)

// filterFlags are the flags that choose records.
type filterFlags struct{ since, until, token, subject, tool, path, host, decision string }

func addPeriodFlags(cmd *cobra.Command) *filterFlags {
	f := new(filterFlags)
	flags := cmd.Flags()
	flags.StringVar(&f.since, "since", "", "only from `TIME` on: an age such as 90m or 2d, a date, or a date and time")
	flags.StringVar(&f.until, "until", "", "only before `TIME`")
	flags.StringVar(&f.token, "token", "", "only the token whose id begins with `ID`, and those below it")
	flags.StringVar(&f.subject, "subject", "", "only what was done for the subject `S`")
	return f
}

func addFilterFlags(cmd *cobra.Command) *filterFlags {
	f := addPeriodFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.tool, "tool", "", "only calls of `NAME`")
	flags.StringVar(&f.path, "path", "", "only what touched the file or folder `PATH`")
	flags.StringVar(&f.host, "host", "", "only what reached for `HOST`, or HOST:PORT")
	flags.StringVar(&f.decision, "decision", "", "only calls with the `DECISION` allowed, or denied")
	return f
}

// filter leaves out the tool, which has two spellings: see ofTool. It warns of an unread archive.
func (f *filterFlags) filter(cmd *cobra.Command, dir string) (filter provenance.Filter, err error) {
	if err := refuseEmpty(cmd, "since", "until", "token", "subject", "tool", "path", "host", "decision"); err != nil {
		return filter, err
	}
	if filter.Archive, err = archiveDir(cmd); err != nil {
		return filter, err
	}
	filter.Subject = f.subject
	filter.Host = f.host
	filter.Decision = provenance.Decision(f.decision)
	if f.decision != "" && filter.Decision != provenance.Allowed && filter.Decision != provenance.Denied {
		return filter, usageError(cmd, fmt.Errorf("--decision is allowed or denied, not %q", f.decision))
	}
	var sinceErr, untilErr error
	filter.Since, sinceErr = parseWhen(f.since, time.Now())
	filter.Until, untilErr = parseWhen(f.until, time.Now())
	if err := cmp.Or(sinceErr, untilErr); err != nil {
		return filter, usageError(cmd, err)
	}
	warnOfArchive(cmd, dir, filter.Archive, filter.Since)
	if f.path != "" {
		path, err := logPath(cmd, f.path)
		if err != nil {
			return filter, err
		}
		filter.Path = disk.ToToken(path)
	}
	if f.token != "" {
		filter.Token, err = audit.FindTask(cmd.Context(), dir, filter.Archive, f.token)
	}
	return filter, err
}

var timeLayouts = []string{
	time.RFC3339, time.DateOnly, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04",
}

func parseWhen(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	number, inDays := strings.CutSuffix(text, "d")
	if days, err := strconv.ParseUint(number, 10, 16); err == nil && inDays {
		return now.AddDate(0, 0, -int(days)), nil
	}
	for _, layout := range timeLayouts {
		if t, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf(`%q is not a time; write 90m, 2d, 2026-01-31 or "2026-01-31 14:00"`, text)
}

// ofTool keeps the calls of a tool, named as people see it or as a token has it.
func ofTool(name string, records iter.Seq2[provenance.Record, error]) iter.Seq2[provenance.Record, error] {
	return func(yield func(provenance.Record, error) bool) {
		for r, err := range records {
			if (err != nil || name == "" || r.Tool == name || r.Tool == capability.Reserved+name) && !yield(r, err) {
				return
			}
		}
	}
}

func newLogShow() *cobra.Command {
	cmd := &cobra.Command{
		Use: "show", Short: "Print the log as a tree of tokens and calls", Args: arguments(0, 0),
		Long: `Print the log as a tree of tokens and calls. Times are local, and paths in the workspace
are relative to it. It checks no signature: see "writlet log verify".`,
	}
	flags := addFilterFlags(cmd)
	addArchiveFlag(cmd)
	asJSON := jsonFlag(cmd)
	follow := cmd.Flags().BoolP("follow", "f", false, "print a line for each record, and wait for more")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := logDir(cmd)
		if err != nil {
			return err
		}
		progress := startProgress("reading the log")
		defer progress.stop()
		filter, err := flags.filter(cmd, dir)
		if err != nil {
			return err
		}
		style, err := logStyle(cmd)
		if err != nil {
			return err
		}
		ctx := cmd.Context()
		read := provenance.Read
		write := audit.WriteTree
		if *follow {
			var stop func()
			ctx, stop = signal.NotifyContext(ctx, os.Interrupt)
			defer stop()
			read, write = provenance.Follow, audit.WriteLines
			progress.stop()
		}
		out := progress.before(cmd.OutOrStdout())
		records := progress.counting(ofTool(flags.tool, read(ctx, dir, filter)))
		switch {
		case *asJSON:
			err = writeRecords(out, records, *follow)
		case *flags == filterFlags{}:
			err = write(out, records, style)
		case flags.since != "" && filter.Archive == "" && !*follow:
			err = write(out, audit.WithRecentLinks(ctx, dir, records), style)
		default:
			all := read(ctx, dir, provenance.Filter{Archive: filter.Archive})
			err = write(out, audit.WithLinks(records, all), style)
		}
		if errors.Is(err, context.Canceled) {
			return nil // how following ends
		}
		return exitForDamage(err)
	}
	return cmd
}

// writeRecords reads on past damage, and returns the first error.
func writeRecords(w io.Writer, records iter.Seq2[provenance.Record, error], unbuffered bool) (first error) {
	out := bufio.NewWriter(w)
	for r, err := range records {
		if err != nil {
			first = cmp.Or(first, err)
			continue
		}
		line, err := r.MarshalJSON()
		if err == nil {
			_, err = out.Write(append(printable.JSON(line), '\n'))
		}
		if err == nil && unbuffered {
			err = out.Flush()
		}
		if err != nil {
			return err
		}
	}
	return cmp.Or(out.Flush(), first)
}
