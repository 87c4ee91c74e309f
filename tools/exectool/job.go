package exectool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/writlet/writlet/tools"
)

const (
	maxJobs  = 64 // for one token, counting those that have ended
	jobBytes = 15_000
)

// ErrNoJob means that the token has no job with that id.
var ErrNoJob = errors.New("no such job")

// A Job is a command that goes on in the background. It has no pid that another
// command could see, so it is reached by this handle. It is safe for concurrent use.
type Job struct {
	id      string
	run     *run
	started atomic.Bool // it can be found while it waits for approval

	mu     sync.Mutex
	unread excerpt
}

// Background starts the command as a job. It outlasts its context, but not its
// token or its limits. Streams that are nil go to [Job.Output].
func (c *Cmd) Background() (*Job, error) {
	if c.started || c.runner == nil || c.ctx == nil {
		return nil, c.Start() // for its error
	}
	if err := context.Cause(c.ctx); err != nil {
		return nil, err
	}
	j := new(Job)
	if c.Stdout == nil {
		c.Stdout = jobWriter{j}
	}
	if c.Stderr == nil {
		c.Stderr = jobWriter{j}
	}
	c.ctx, c.job = context.WithoutCancel(c.ctx), j
	if err := c.Start(); err != nil {
		return nil, err
	}
	j.started.Store(true)
	return j, nil
}

// reserveJob finds room for a job, forgetting the oldest that has ended.
func (r *Runner) reserveJob(t *task, j *Job, run *run) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(t.jobs) >= maxJobs {
		i := slices.IndexFunc(t.jobs, (*Job).hasEnded)
		if i < 0 {
			return fmt.Errorf("this token already has %d jobs running; kill one first", maxJobs)
		}
		t.jobs = slices.Delete(t.jobs, i, i+1)
	}
	for _, other := range r.tenantsOf(run.cmd.ctx) {
		t.lastJob = max(t.lastJob, other.lastJob)
	}
	t.lastJob++
	j.id, j.run, t.jobs = "job-"+strconv.Itoa(t.lastJob), run, append(t.jobs, j)
	return nil
}

// tenantsOf returns those of each link that the task in ctx has held. The caller has the lock.
func (r *Runner) tenantsOf(ctx context.Context) (tasks []*task) {
	for _, id := range tools.HeldLinks(ctx) {
		if t := r.tasks[id]; t != nil {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// runningJobs returns those of the task in ctx.
func (r *Runner) runningJobs(ctx context.Context) (jobs []*Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.tenantsOf(ctx) {
		jobs = append(jobs, t.jobs...)
	}
	return slices.DeleteFunc(jobs, func(j *Job) bool { return !j.started.Load() || j.hasEnded() })
}

// Job returns a job that was started under the token in ctx, or the one that its
// task held before it was given more access. Those of any other token are not found.
func (r *Runner) Job(ctx context.Context, id string) (*Job, error) {
	if _, err := r.guard.Effects(ctx); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.tenantsOf(ctx) {
		if i := slices.IndexFunc(t.jobs, func(j *Job) bool { return j.id == id }); i >= 0 {
			return t.jobs[i], nil
		}
	}
	return nil, fmt.Errorf("%w: %.40q", ErrNoJob, id)
}

// ID names the job among those of its token.
func (j *Job) ID() string { return j.id }

// Output returns what the job has written since the last call. Of more than
// 30,000 bytes it keeps the head and the tail, and says what it left out.
func (j *Job) Output() []byte {
	ended := j.hasEnded()
	j.mu.Lock()
	defer j.mu.Unlock()
	text := j.unread.text()
	j.unread = excerpt{}
	if !ended { // the rest of a character may be on its way
		whole := len(text) - unfinished(text)
		j.unread.add(text[whole:], jobBytes)
		text = text[:whole]
	}
	return text
}

// Done is closed when the job has ended and been logged.
func (j *Job) Done() <-chan struct{} { return j.run.done }

// Wait waits for the job. Its error is that of [Cmd.Wait].
func (j *Job) Wait() (*Result, error) {
	<-j.run.done
	return j.run.result, j.run.err
}

// Kill ends the job and all that it started, and returns when they are gone. They
// get SIGTERM, and SIGKILL two seconds later.
func (j *Job) Kill() {
	if !j.started.Load() || !j.run.terminate(errKilled) {
		j.run.stop(errKilled)
	}
	<-j.run.done
}

var errKilled = errors.New("its job was killed")

func (j *Job) hasEnded() bool {
	select {
	case <-j.run.done:
		return true
	default:
		return false
	}
}

type jobWriter struct{ job *Job }

func (w jobWriter) Write(data []byte) (int, error) {
	w.job.mu.Lock()
	defer w.job.mu.Unlock()
	w.job.unread.add(data, jobBytes)
	return len(data), nil
}
