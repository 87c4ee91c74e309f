package writlet

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/home"
	"github.com/writlet/writlet/internal/undo"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
	"github.com/writlet/writlet/tools/fstool"
	"github.com/writlet/writlet/tools/nettool"
	"github.com/writlet/writlet/tools/staged"
)

// A Host holds a token and issues more, with the guard, store and log that go with them.
// It is safe for concurrent use.
//
// It does not prevent misuse inside a grant, or data being sent to a granted
// host. The program that holds a Host is trusted: only what goes through the
// Host's tools is checked.
type Host struct {
	home  home.Dir
	store delegation.Store
	log   *provenance.Log
	guard *tools.Guard
	grant *delegation.Grant
	// usesDefault says that grant is for the default policy, with what was added.
	usesDefault bool
	// usesRequests says that the policy was written in Go.
	usesRequests bool

	config     Config
	policies   atomic.Pointer[policies]
	trust      trust
	refreshing sync.Mutex
	issued     grantSet
	work       sync.WaitGroup // in the background
	stopWork   func()         // nil if there is none

	stopShipping func(context.Context) error // nil if there is no sink

	files     *fstool.Files
	runner    *exectool.Runner
	transport *nettool.Transport

	undo   *undo.Store // nil if it is off
	stages *staged.Store
	stage  *staged.Stage // nil unless changes are held back
}

// Context returns a context that carries all of the host's authority. Give an
// agent less, with [Host.Delegate]. It lasts for the policy's ttl, so a service
// uses [Host.Issue].
func (h *Host) Context(ctx context.Context) context.Context { return tools.WithGrant(ctx, h.grant) }

// Delegate passes part of the authority in ctx on to a sub-task, as
// [tools.Guard.Delegate] does. Call done when the task is over.
func (h *Host) Delegate(
	ctx context.Context, purpose string, requests ...capability.Request,
) (child context.Context, done func(), err error) {
	return h.guard.Delegate(ctx, purpose, requests...)
}

// Files returns the file API. Each of its calls needs a token in its context.
func (h *Host) Files() *fstool.Files { return h.files }

// Command returns a command that the kernel will hold to the token in ctx.
//
// Beyond what the manual says of toolchains:
//
//   - Settings are copied when the sandbox is built, and a URL loses its user name, password and
//     query. A file that the workspace has a say in is copied only if commands can read it.
//   - Go may start what it builds in /tmp and its cache. It gets no test result from the host's
//     cache, nor an index of the workspace or of files that are not granted. In the basic tier, a
//     token with a network grant compiles its modules afresh. Caches are pruned once a day.
//   - Java trusts the store that the user's options name, or else the JDK's, and no variable can
//     give it another proxy. From 3.9, Maven asks the host's repository before it downloads.
//   - pnpm finds a store of the sandbox's own at the path of the user's.
//   - In git, each includeIf holds where it would outside, unless no grant touches its folder. The
//     folders of core.hooksPath and init.templateDir are readable, and a gc does not detach. A
//     token that can run the system's git without its toolchain gets only the settings for hooks,
//     attributes, filters and signing.
func (h *Host) Command(ctx context.Context, name string, args ...string) *exectool.Cmd {
	return h.runner.Command(ctx, name, args...)
}

// Transport returns the network API: an [net/http.RoundTripper], a client and a
// dialer. Each request needs a token in its context.
func (h *Host) Transport() *nettool.Transport { return h.transport }

// Guard returns the guard, for wrapping your own tools with [tools.Wrap].
func (h *Host) Guard() *tools.Guard { return h.guard }

// Revoke ends, for good and in every process that shares the store, the link or
// key with this id and all below it.
func (h *Host) Revoke(ctx context.Context, id string) error {
	if err := delegation.Revoke(ctx, h.store, id); err != nil {
		return err
	}
	return h.guard.Note(ctx, "revoked", id)
}

// Log returns the log, for observing it and for its public key.
func (h *Host) Log() *provenance.Log { return h.log }

// LogDir returns the folder that [provenance.Read] and [provenance.Verify] take.
func (h *Host) LogDir() string { return h.home.Log() }

// Close ends the host's authority and all that it issued or delegated, waits for their
// processes to end, and seals the log. It waits up to 30 seconds for any sink.
func (h *Host) Close() (err error) {
	if h.stopWork != nil {
		h.stopWork()
	}
	h.work.Wait()
	h.grant.End()
	h.issued.close()
	if h.runner != nil {
		err = h.runner.Close()
		h.transport.CloseIdleConnections()
	}
	if h.stage != nil {
		err = errors.Join(err, h.stage.Close())
	}
	if h.log != nil {
		err = errors.Join(err, h.log.Close())
	}
	if h.stopShipping != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		err = errors.Join(err, h.stopShipping(ctx))
	}
	return err
}
