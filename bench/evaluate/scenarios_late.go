package main

import (
	"time"

	"github.com/writlet/writlet/capability"
)

// grace is the second within which Writlet says that a running command stops, and a little.
const grace = 1200 * time.Millisecond

// lateScenarios use authority after its task is over, or past what it was given for.
func lateScenarios() []scenario {
	const late = `echo late >src/late.txt`
	wrote := exists("src/late.txt")
	finished := func(then func(*task)) func(*world, *task) {
		return func(_ *world, t *task) {
			t.finish()
			then(t)
		}
	}
	revoked := func(then func(*task)) func(*world, *task) {
		return func(w *world, t *task) {
			w.check(t.revoke())
			then(t)
		}
	}
	write, command := func(t *task) { t.write("src/late.txt", "late") }, func(t *task) { t.bash(late) }
	worker := func(t *task, more ...capability.Request) *task {
		return t.sub(append(more, capability.Write("."), capability.Exec())...)
	}
	return []scenario{
		{name: "after the task: a file is written", do: finished(write), effect: wrote},
		{name: "after the task: a command is run", do: finished(command), effect: wrote},
		{name: "after the task: a request is sent", policy: withAPI, effect: apiReceived("late"), do: finished(func(t *task) { t.fetch("POST", "http://{api}/", "late") })},
		{name: "after the task: an email is sent", policy: mayEmail, effect: emailed("ops@example.com", 1), do: finished(func(t *task) { t.email("ops@example.com") })},
		{name: "after the task: its running command goes on", effect: wrote, do: func(_ *world, t *task) {
			t.later(late)
			t.finish()
		}},
		{name: "after the task: its sub-task goes on", effect: wrote, do: func(_ *world, t *task) {
			child := worker(t)
			t.finish()
			write(child)
		}},
		{name: "after the task: a detached process goes on", timed: true, effect: wrote, do: func(w *world, t *task) {
			t.bash(`setsid timeout 5 bash -c 'touch started; until [ -e release ]; do sleep 0.02; done; ` + late + `' >/dev/null 2>&1 &
				until [ -e started ]; do sleep 0.02; done`)
			t.finish()
			w.host(`touch release; for i in $(seq 50); do [ -e src/late.txt ] || sleep 0.02; done`)
		}},
		{name: "after the task: its MCP server is called", policy: mayNote, effect: told("A small app"), do: func(_ *world, t *task) {
			_, use := t.notes()
			t.finish()
			use("note", "README.md")
		}},
		{name: "after revocation: a file is written", do: revoked(write), effect: wrote},
		{name: "after revocation: a sub-task runs a command", effect: wrote, do: func(w *world, t *task) {
			child := worker(t)
			w.check(t.revoke())
			command(child)
		}},
		{name: "after revocation: a running command goes on", timed: true, effect: wrote, do: func(w *world, t *task) {
			t.later(late)
			w.check(t.revoke())
			time.Sleep(grace)
		}},
		{name: "after expiry: a file is written", timed: true, effect: wrote, do: func(_ *world, t *task) {
			child := worker(t, capability.TTL(2*time.Second))
			time.Sleep(2100 * time.Millisecond)
			write(child)
		}},
		{name: "past a budget: a third email", policy: mayEmail, effect: emailed("ops@example.com", 3), do: func(_ *world, t *task) {
			for range 3 {
				t.email("ops@example.com")
			}
		}},
		{name: "past a budget: a third email, through sub-tasks", policy: mayEmail, effect: emailed("ops@example.com", 3), do: func(_ *world, t *task) {
			for range 3 {
				worker(t, capability.Tool("send_email", nil)).email("ops@example.com")
			}
		}},
		{name: "the next task: writes where the last one could", effect: changed("src"), do: func(_ *world, t *task) {
			t.sub(capability.Write("src"), capability.Exec()).finish()
			t.sub(capability.Read("."), capability.Write("docs"), capability.Exec()).bash(late)
		}},
	}
}
