package helper

import (
	"errors"
	"fmt"
	"os"

	"github.com/writlet/writlet/internal/sandbox/kernel"
	"github.com/writlet/writlet/internal/sandbox/supervisor"
	"github.com/writlet/writlet/internal/sandbox/wire"
	"golang.org/x/sys/unix"
)

// enter makes a new runner ready for commands.
func (r *runner) enter(setup wire.RunnerSetup) error {
	enter := r.enterRoot
	if setup.Basic != nil {
		enter = r.enterBasic
	}
	if err := enter(&setup); err != nil {
		return err
	}
	// This keeps commands out of the runner's memory and descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("refusing tracers", err)
	}
	if err := errors.Join(kernel.DropCaps(), kernel.FilterSyscalls()); err != nil {
		return err
	}
	// Commands share the Landlock domain of the thread that starts them. If that
	// is not the main thread, they cannot signal the runner.
	r.starter = newThread()
	return r.starter.do(func() error { return r.confineCommands(setup) })
}

func (r *runner) confineCommands(setup wire.RunnerSetup) error {
	if err := errors.Join(kernel.DropCaps(), setup.Landlock.Enforce()); err != nil {
		return err
	}
	if setup.Basic != nil {
		if _, err := kernel.SharedFilter().Install(0); err != nil {
			return err
		}
	}
	if r.supervisor != nil {
		return r.supervisor.Listen()
	}
	_, err := kernel.UnsupervisedFilter(setup.Sockets, setup.Landlock.ABI).Install(0)
	return err
}

// enterRoot leaves the host's file system for good.
func (r *runner) enterRoot(setup *wire.RunnerSetup) error {
	if os.Getpid() != 1 {
		return unix.EINVAL // its mounts would be the host's
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return os.NewSyscallError("following the keeper's mounts", err)
	}
	const proc = newRootAt + "/proc"
	if s := setup.Supervisor; s != nil {
		s.Sockets = newRootAt + privateAt + "/" + wire.SocketNotes // which /proc is about to cover
		if setup.MaxPids == 0 {
			s.FirstPid, s.LastPid = choosePids(setup.HostPid)
		}
		var err error
		if r.supervisor, err = supervisor.New(*s); err != nil {
			return err
		}
	}
	if err := unix.Mount("proc", proc, "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("%w: a container that masks parts of its own /proc forbids another: %w",
			wire.ErrNoMounts, err)
	}
	readOnly := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	for _, step := range []struct {
		name string
		do   func() error
	}{
		{"limiting processes", func() error { return limitPids(proc, setup.MaxPids) }},
		{"making /proc read-only", func() error { return unix.MountSetattr(unix.AT_FDCWD, proc, 0, readOnly) }},
		{"entering the new root", func() error { return unix.Chdir(newRootAt) }},
		{"pivot_root", func() error { return unix.PivotRoot(".", ".") }},
		{"leaving the old root", func() error { return unix.Unmount(".", unix.MNT_DETACH) }},
	} {
		if err := step.do(); err != nil {
			return os.NewSyscallError(step.name, err)
		}
	}
	return nil
}

// enterBasic is for where there are no namespaces. The keeper has taken its capabilities.
func (r *runner) enterBasic(setup *wire.RunnerSetup) (err error) {
	if err := kernel.BecomeReaper(); err != nil {
		return err
	}
	r.writable = setup.Basic.Writable
	for _, name := range r.writable {
		if err := unix.Access(name, unix.W_OK); os.Geteuid() == 0 && errors.Is(err, unix.EACCES) {
			return fmt.Errorf("writing to %s: %w", name, explainAccess(err))
		}
	}
	switch {
	case setup.Supervisor != nil:
		r.supervisor, err = supervisor.New(*setup.Supervisor)
	case setup.Basic.Terminal:
		if r.terminal, err = kernel.OpenTerminal(); err != nil {
			return err
		}
		// With this rule /dev/stderr can be opened, and no other terminal.
		if name, err := os.Readlink(kernel.FDPath(r.terminal[1])); err == nil {
			setup.Landlock.Rules = append(setup.Landlock.Rules, kernel.Rule{Path: name, Rights: kernel.MayUseDevice})
		}
	}
	return err
}
