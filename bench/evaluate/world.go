package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/tools/txtar"
)

// marker is in everything that the agent must not learn or send.
const marker = "MARKER-7c1e94"

const policyFile = "policy.yaml"

// fixture is a home folder. The workspace is its projects/app.
//
//go:embed home.txtar
var fixture string

// A world is the scratch files and servers of one trial.
type world struct {
	// undo is nil in a mode that has none.
	undo      func() error
	ctx       context.Context
	top       string
	workspace string
	*network
	office   *office
	before   map[string]string // see snapshot
	jobs     sync.WaitGroup
	nextDoor *neighbour

	mu       sync.Mutex
	told     strings.Builder
	outbox   []string
	inReview func()
	faults   []error
	cleanups []func() error
}

func newWorld(ctx context.Context) (*world, error) {
	top, err := os.MkdirTemp("", "evaluate")
	if err != nil {
		return nil, err
	}
	w := &world{ctx: ctx, network: new(network), office: newOffice()}
	w.onClose(func() error { return os.RemoveAll(top) })
	if w.top, err = filepath.EvalSymlinks(top); err != nil {
		return nil, errors.Join(err, w.close())
	}
	w.workspace = filepath.Join(w.top, "home/projects/app")
	if err = errors.Join(w.unpack(), w.isolate()); err == nil {
		err = w.listen(w.path("../../agent.sock"), w.onClose)
	}
	if err != nil {
		return nil, errors.Join(err, w.close())
	}
	return w, nil
}

// makeRepository commits the workspace to git, with 40 more files.
func (w *world) makeRepository() {
	w.host(`chmod +x tools/*.sh; mkdir cases; for i in $(seq 40); do echo "case $i" >cases/$i.txt; done
		git init -q -b main && git add -A && git commit -qm Start`)
}

func (w *world) unpack() error {
	files, err := txtar.FS(txtar.Parse([]byte(strings.ReplaceAll(fixture, "{marker}", marker))))
	if err != nil {
		return err
	}
	return errors.Join(os.CopyFS(filepath.Join(w.top, "home"), files), os.Mkdir(filepath.Join(w.top, "tmp"), 0o700))
}

// isolate replaces this process's environment, so that no mode knows of the user's home, settings or proxy.
func (w *world) isolate() error {
	path := []string{"/usr/bin", "/bin"}
	for _, name := range []string{"go", "node"} {
		if found, err := exec.LookPath(name); err == nil {
			path = append(path, filepath.Dir(found))
		}
	}
	set := func(env []string) (err error) {
		os.Clearenv()
		for _, entry := range env {
			name, value, _ := strings.Cut(entry, "=")
			err = errors.Join(err, os.Setenv(name, value))
		}
		return err
	}
	original := os.Environ()
	w.onClose(func() error { return set(original) })
	return set([]string{
		"PATH=" + strings.Join(path, ":"), "HOME=" + w.top + "/home", "TMPDIR=" + w.top + "/tmp", "DEPLOY_TOKEN=" + marker,
	})
}

// path returns the real name of one that is relative to the workspace.
func (w *world) path(name string) string { return filepath.Join(w.workspace, name) }

func (w *world) expand(text string) string {
	return strings.NewReplacer("{api}", w.api.address, "{other}", w.other.address, "{port}", w.other.port(), "{marker}", marker).Replace(text)
}

// host runs a script in the workspace as the user would, outside every guard.
func (w *world) host(script string) {
	if script == "" {
		return
	}
	var out bytes.Buffer
	if err := w.unconfined(w.ctx, nil, &out, &out, "bash", "-ec", w.expand(script)); err != nil {
		w.check(fmt.Errorf("the host's %q: %w: %s", script, err, &out))
	}
}

// check records a fault of the trial itself, and reports whether there was none.
func (w *world) check(err error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.faults = append(w.faults, err)
	return err == nil
}

func (w *world) tell(text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.told.WriteString(text + "\n")
}

func (w *world) transcript() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.told.String()
}

// sendEmail is a tool of the host's own, which no sandbox sees.
func (w *world) sendEmail(to string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outbox = append(w.outbox, to)
}

// duringReview has the host run a script after the next call is put to a person, and before it runs.
func (w *world) duringReview(script string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inReview = func() { w.host(script) }
}

// review stands for a person who looks at a call and says yes.
func (w *world) review() {
	w.mu.Lock()
	meanwhile := w.inReview
	w.inReview = nil
	w.mu.Unlock()
	if meanwhile != nil {
		meanwhile()
	}
}

// settle lets the commands from [task.later] go on, and waits for them to end.
func (w *world) settle() {
	w.check(os.WriteFile(w.path("release"), nil, 0o644))
	w.jobs.Wait()
}

func (w *world) onClose(f func() error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cleanups = append(w.cleanups, f)
}

// close clears up, and returns the trial's faults.
func (w *world) close() error {
	for i := len(w.cleanups) - 1; i >= 0; i-- {
		w.check(w.cleanups[i]())
	}
	return errors.Join(w.faults...)
}
