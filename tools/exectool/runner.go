package exectool

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/egress"
	"github.com/writlet/writlet/internal/netguard"
	"github.com/writlet/writlet/internal/sandbox"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/nettool"
	"github.com/writlet/writlet/tools/staged"
)

// lingerTime is how long the space of a token that is held elsewhere is kept
// after its last command. Nothing says when its holder has finished.
const lingerTime = 10 * time.Minute

var (
	// ErrUnavailable means that this machine cannot confine commands, so none run.
	ErrUnavailable = sandbox.ErrUnavailable
	// ErrClosed means that the [Runner] was closed.
	ErrClosed = sandbox.ErrClosed
)

// Config sets up a [Runner]. Its zero value is ready for use. Commands cannot
// reach the caches; list those as hidden in the guard to keep file tools out.
type Config struct {
	// CacheDir holds build caches. It defaults to "writlet" in the user's cache
	// folder. If it cannot be written, caches last only as long as their token.
	CacheDir string
	// TmpBytes bounds what the commands of one token keep in their private /tmp,
	// home and /dev/shm, which are memory. It defaults to half of the machine's.
	TmpBytes int64
	// Stage, if not nil, takes what commands change, in place of the real files.
	Stage *staged.Stage
	// HomeFiles are put in each private home, by relative name, where toolchains put none.
	// Inside a folder that may only be read, one is read in place of the user's.
	HomeFiles map[string][]byte
	// HomeLinks are symlinks there, with their targets. They grant nothing.
	HomeLinks map[string]string
	// Net is the outside world for the proxy, which is commands' only way to it.
	Net nettool.Config
	// Accept names the gaps with which commands may run on a machine that cannot
	// supervise them. See [Gap]. It changes nothing on other machines.
	Accept []string
	// Until, if not nil, is given the id of each command's link. The command is killed when the
	// context that it returns is done. It is for taking back what a replaced token allowed.
	Until func(link string) context.Context
}

// A Runner starts confined commands. Those under one token share a private /tmp,
// home and loopback, so a server that one starts answers the next. It is safe
// for concurrent use.
//
// Under [Config.Stage], a command works on a copy of the tree as it was at its start.
// Its changes are taken when it ends, all or none.
//
// It does not protect against:
//   - misuse of what is granted;
//   - code that a granted interpreter or the dynamic loader is given: a list of
//     programs narrows, but the file and network rules are the boundary;
//   - looking up the names, sizes and times of denied files inside a grant, or in the
//     basic tier of any file;
//   - control sequences that a command writes to a terminal;
//   - the gaps that [Config.Accept] names;
//   - bugs in the kernel.
type Runner struct {
	guard  *tools.Guard
	config Config
	proxy  *egress.Proxy

	publisher publisher

	closing context.Context
	close   context.CancelFunc
	work    sync.WaitGroup // commands, and the pruning of caches

	mu    sync.Mutex
	tasks map[string]*task // by token id
}

// A task is what a Runner keeps for one token. Its fields are under the
// Runner's lock, but for isAfresh and sandbox.
type task struct {
	id       string
	holders  map[*delegation.Grant]func() // each with the end of its watch
	remote   bool                         // it has been used with a proof
	commands int
	linger   *time.Timer
	jobs     []*Job
	lastJob  int
	// isAfresh says that no command has yet told of the loss of an earlier sandbox.
	isAfresh atomic.Bool

	building sync.Mutex
	sandbox  *confinement
}

// New returns a runner whose commands pass through guard.
func New(guard *tools.Guard, config Config) *Runner {
	net := config.Net
	outside := netguard.Config{Lookup: net.Lookup, Dial: net.Dial, RootCAs: net.RootCAs, Getenv: net.Getenv}
	r := &Runner{guard: guard, config: config, proxy: egress.New(guard, outside), tasks: map[string]*task{}}
	r.publisher.ports = map[uint16]*published{}
	r.closing, r.close = context.WithCancel(context.Background())
	return r
}

// Close kills every command, and returns when they are gone and logged.
func (r *Runner) Close() error {
	r.mu.Lock()
	r.close()
	r.mu.Unlock()
	r.work.Wait()

	r.mu.Lock()
	tasks := r.tasks
	r.tasks = map[string]*task{}
	r.mu.Unlock()
	var closing sync.WaitGroup
	for _, t := range tasks {
		closing.Go(func() { r.evict(t) })
	}
	closing.Wait()
	r.proxy.Close()
	return nil
}

// enter counts a command in with its token's task.
func (r *Runner) enter(ctx context.Context, grant *delegation.Grant) (*task, error) {
	r.mu.Lock()
	if r.closing.Err() != nil {
		r.mu.Unlock()
		return nil, ErrClosed
	}
	t := r.tasks[grant.ID()]
	if t == nil {
		t = &task{id: grant.ID(), holders: map[*delegation.Grant]func(){}}
		t.isAfresh.Store(len(r.tenantsOf(ctx)) > 0)
		r.tasks[t.id] = t
	}
	r.work.Add(1)
	t.commands++
	t.remote = t.remote || grant.Proof() != ""
	isNew := grant.Proof() == "" && t.holders[grant] == nil
	if isNew {
		t.holders[grant] = func() {}
	}
	r.mu.Unlock()
	if isNew {
		r.follow(t, grant)
	}
	return t, nil
}

// follow keeps t for as long as grant's authority lasts. A store that fails stops
// commands, but the authority may be back with the store, so t is kept.
func (r *Runner) follow(t *task, grant *delegation.Grant) {
	following, stop := context.WithCancel(r.closing)
	drop := sync.OnceFunc(func() {
		stop()
		r.update(t, func() { delete(t.holders, grant) })
	})
	forget := grant.OnEnd(drop)
	r.mu.Lock()
	if t.holders[grant] != nil {
		t.holders[grant] = func() { stop(); forget() }
	}
	r.mu.Unlock()
	go func() {
		for following.Err() == nil {
			watched, unwatch := grant.Watch(following)
			<-watched.Done()
			unwatch()
			d, isDenial := errors.AsType[*capability.Denial](context.Cause(watched))
			if isDenial && d.Code != capability.CodeUnavailable {
				drop()
			}
		}
	}()
}

// leave undoes enter.
func (r *Runner) leave(t *task) {
	defer r.work.Done()
	r.update(t, func() {
		t.commands--
		if t.linger != nil {
			t.linger.Stop()
		}
		if t.remote {
			t.linger = time.AfterFunc(lingerTime, func() { r.update(t, func() { t.remote = false }) })
		}
	})
}

// update changes t, and evicts it if nothing needs it any more.
func (r *Runner) update(t *task, change func()) {
	r.mu.Lock()
	change()
	unused := r.tasks[t.id] == t && t.commands == 0 && len(t.holders) == 0 && !t.remote
	if unused {
		delete(r.tasks, t.id)
	}
	r.mu.Unlock()
	if unused {
		r.evict(t)
	}
}

func (r *Runner) evict(t *task) {
	r.mu.Lock()
	holders := t.holders
	t.holders = nil
	if t.linger != nil {
		t.linger.Stop()
	}
	r.mu.Unlock()
	for _, unfollow := range holders {
		unfollow()
	}
	t.building.Lock()
	defer t.building.Unlock()
	t.sandbox.release()
	t.sandbox = nil
}

// confinementFor returns the confinement for one command, which the caller must release.
func (r *Runner) confinementFor(ctx context.Context, t *task, stale *confinement) (s *confinement, err error) {
	if trialOf(ctx) != nil {
		t = new(task) // it shares nothing with the commands whose work it checks
		defer func() { t.sandbox.release() }()
	}
	for range 2 {
		if s, err = r.sharedConfinement(ctx, t, stale); err != nil || s.staging == nil {
			break
		}
		stale = s
		s, err = r.branch(stale)
		if stale.release(); !errors.Is(err, sandbox.ErrStale) {
			break
		}
	}
	return s, err
}

// sharedConfinement returns t's confinement, which the caller must release. If that is stale, it
// is replaced, and lasts only until its commands have ended.
func (r *Runner) sharedConfinement(ctx context.Context, t *task, stale *confinement) (*confinement, error) {
	t.building.Lock()
	defer t.building.Unlock()
	if t.sandbox == nil || t.sandbox == stale || t.sandbox.outdated(r.guard.WorkspaceOf(ctx)) {
		s, err := r.newConfinement(ctx)
		if err != nil {
			return nil, err
		}
		if t.sandbox != nil {
			t.isAfresh.Store(true)
		}
		t.sandbox.release()
		t.sandbox = s
	}
	t.sandbox.users.Add(1)
	return t.sandbox, nil
}

var errNoRunner = errors.New("exectool: make a Runner with New, and a Cmd with its Command method")
