// Package scripted stands in for a model in tests: a loopback endpoint that
// speaks the vendors' wire formats, and makes the tool calls that a script lists.
package scripted

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A Call is one tool call, with its arguments as JSON.
type Call struct{ Name, Args string }

// A Script gives, for each first message from the user, the calls of each turn.
// After its last turn the endpoint says "done: " and that message.
type Script map[string][][]Call

// A Result is what came back for a call.
type Result struct {
	Text    string
	IsError bool
}

// An Endpoint serves the Messages, Chat Completions and Responses APIs.
type Endpoint struct {
	URL string

	t      testing.TB
	script Script
	tasks  []string

	mu      sync.Mutex
	results map[position]Result
	offered map[string]map[string]json.RawMessage
}

// A position is a call's place in the script. It is the call's id too, so that a
// request says by itself how far its conversation has come.
type position struct{ task, turn, call int }

const idFormat = "call_%d_%d_%d"

func (p position) String() string { return fmt.Sprintf(idFormat, p.task, p.turn, p.call) }

// Start serves a script until the test ends.
func Start(t testing.TB, script Script) *Endpoint {
	e := &Endpoint{
		t: t, script: script, tasks: slices.Sorted(maps.Keys(script)),
		results: map[position]Result{}, offered: map[string]map[string]json.RawMessage{},
	}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/messages", e.serve(messagesReply))
	mux.Handle("POST /chat/completions", e.serve(chatReply))
	mux.Handle("POST /responses", e.serve(responsesReply))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	e.URL = server.URL
	return e
}

func (e *Endpoint) serve(reply func(next position, calls []Call, text string) object) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var req request
		err := json.NewDecoder(r.Body).Decode(&req)
		next, ok := e.record(req)
		if err != nil || !ok {
			e.t.Errorf("a request is not in the script (%v): %+v", err, req)
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		task := e.tasks[next.task]
		var calls []Call
		if next.turn < len(e.script[task]) {
			calls = e.script[task][next.turn]
		}
		w.Header().Set("Content-Type", "application/json")
		if err := json.NewEncoder(w).Encode(reply(next, calls, "done: "+task)); err != nil {
			e.t.Error(err)
		}
	}
}

func (e *Endpoint) record(req request) (next position, ok bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, m := range append(req.Messages, req.Input...) {
		if task := slices.Index(e.tasks, m.Content.text()); m.Role == "user" && task >= 0 {
			next, ok = position{task: task}, true
		}
		for id, result := range m.results() {
			var at position
			if _, err := fmt.Sscanf(id, idFormat, &at.task, &at.turn, &at.call); err != nil {
				return next, false
			}
			e.results[at], next, ok = result, position{task: at.task, turn: at.turn + 1}, true
		}
	}
	if ok && req.Tools != nil {
		e.offered[e.tasks[next.task]] = req.schemas()
	}
	return next, ok
}

// Offered returns the schemas, by name, of the tools that a task was last shown.
func (e *Endpoint) Offered(task string) map[string]json.RawMessage {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.offered[task]
}

// Expect insists that a task's calls, in order, were answered with text that
// holds each of want, and returns the answers.
func (e *Endpoint) Expect(task string, want ...string) []Result {
	e.t.Helper()
	e.mu.Lock()
	defer e.mu.Unlock()
	var results []Result
	for turn, calls := range e.script[task] {
		for call := range calls {
			results = append(results, e.results[position{slices.Index(e.tasks, task), turn, call}])
		}
	}
	if !slices.EqualFunc(results, want, func(r Result, want string) bool { return strings.Contains(r.Text, want) }) {
		e.t.Fatalf("for %q, the model was told\n%+v\nwant %q", task, results, want)
	}
	return results
}
