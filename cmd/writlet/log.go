package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/provenance/audit"
)

func newLog() *cobra.Command {
	cmd := group("log", "Read and check the log",
		newLogShow(), newLogBlame(), newLogVerify(), newLogReport(), newLogArchive(),
		newLogKey(), newLogCheckpoint(), newLogProve(), newLogCheckProof())
	cmd.PersistentFlags().String("log", "", "use the log in `DIR`, and not the one in the state folder")
	return cmd
}

// logDir returns the folder of the log to read, which exists.
func logDir(cmd *cobra.Command) (string, error) {
	if err := refuseEmpty(cmd, "log"); err != nil {
		return "", err
	}
	dir := globalFlag(cmd, "log")
	if dir == "" {
		state, err := home.Find("")
		if err != nil {
			return "", err
		}
		dir = state.Log()
	}
	// With only its head left, a log is damaged and not absent.
	ofALog := func(e fs.DirEntry) bool { return e.Name() == "head" || filepath.Ext(e.Name()) == ".jsonl" }
	if entries, err := os.ReadDir(dir); !errors.Is(err, fs.ErrPermission) && !slices.ContainsFunc(entries, ofALog) {
		return "", fmt.Errorf("there is no log in %s; name its folder with --log, or set WRITLET_HOME", dir)
	}
	return dir, nil
}

func addArchiveFlag(cmd *cobra.Command) {
	cmd.Flags().String("archive", "", "also read the records that were archived to `DIR`")
}

// archiveDir returns the folder that --archive names, or "".
func archiveDir(cmd *cobra.Command) (string, error) {
	flag := cmd.Flag("archive")
	if flag == nil {
		return "", nil
	}
	return flag.Value.String(), refuseEmpty(cmd, "archive")
}

// warnOfArchive says so, and reports true, if records from since on may be in an archive that is not read.
func warnOfArchive(cmd *cobra.Command, dir, archive string, since time.Time) bool {
	archived, err := provenance.CountArchived(dir)
	if archive != "" || archived == 0 || err != nil { // reading the log fails in the same way
		return false
	}
	for r, err := range provenance.Read(cmd.Context(), dir, provenance.Filter{}) {
		if err == nil && r.State != provenance.Carried {
			if r.Time.Before(since) {
				return false
			}
			break
		}
	}
	fmt.Fprintf(cmd.ErrOrStderr(),
		"writlet: the first %d records are archived; read them with --archive DIR\n", archived)
	return true
}

// logPath resolves a path as the guard did before it logged one.
func logPath(cmd *cobra.Command, path string) (string, error) {
	workspace, err := filepath.Abs(globalFlag(cmd, "workspace"))
	if err != nil {
		return "", err
	}
	if at, err := disk.Resolve(disk.From(workspace, path)); err == nil {
		return at.Path, nil
	}
	// The log may be another user's, with paths that this one cannot look at.
	if filepath.IsAbs(path) {
		return filepath.Clean(path), nil
	}
	return filepath.Join(workspace, path), nil
}

func logStyle(cmd *cobra.Command) (audit.Style, error) {
	workspace, err := logPath(cmd, ".")
	color := isSmartTerminal(os.Stdout) && os.Getenv("NO_COLOR") == ""
	return audit.Style{Workspace: workspace, Color: color}, err
}

func isSmartTerminal(f *os.File) bool {
	return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

// exitForDamage makes damage an answer. Any other error is unreadable input.
func exitForDamage(err error) error {
	if _, ok := errors.AsType[*provenance.DamageError](err); ok {
		return exit{statusNo, fmt.Errorf("the log is damaged: %w", err)}
	}
	return err
}
