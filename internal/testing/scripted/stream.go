package scripted

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
)

// A Step is one call of a tool.
type Step struct {
	Tool, Namespace string
	Args            map[string]any
}

// A Streamer plays a model for a terminal agent, in the streaming forms of Anthropic's, OpenAI's and
// Google's APIs. A conversation that says "PLAY-name" gets the script of that name, a step for each result.
type Streamer struct {
	Scripts map[string][]Step

	mu           sync.Mutex
	keys, bodies strings.Builder
	calls        int
}

// Seen returns the credentials and the bodies of all requests.
func (s *Streamer) Seen() (keys, bodies string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys.String(), s.bodies.String()
}

var (
	playing = regexp.MustCompile(`PLAY-(\w+)`)
	results = regexp.MustCompile(`"type": ?"(tool_result|function_call_output)"|"functionResponse"`)
)

// next returns nil when there is no more to do.
func (s *Streamer) next(body []byte) *Step {
	var request struct{ Tools, Messages, Input, Contents json.RawMessage }
	_ = json.Unmarshal(body, &request) // what is not understood gets no step
	history := string(request.Messages) + string(request.Input) + string(request.Contents)
	name := playing.FindStringSubmatch(history)
	if name == nil || len(request.Tools) < len("[{}]") && !strings.Contains(history, `"tools"`) {
		return nil // it wants a title, or the like
	}
	if steps, done := s.Scripts[name[1]], len(results.FindAllString(history, -1)); done < len(steps) {
		return &steps[done]
	}
	return nil
}

func (s *Streamer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a client that has gone needs no answer
	s.mu.Lock()
	fmt.Fprintln(&s.keys, r.Header.Get("X-Api-Key"), r.Header.Get("X-Goog-Api-Key"), r.Header.Get("Authorization"))
	s.bodies.Write(body)
	s.calls++
	id := fmt.Sprint("call_", s.calls)
	s.mu.Unlock()

	var events []object
	switch path, step := r.URL.Path, s.next(body); {
	case strings.HasSuffix(path, "/messages"):
		events = messageEvents(id, step)
	case strings.HasSuffix(path, "/responses"):
		events = responseEvents(id, step)
	case strings.HasSuffix(path, ":streamGenerateContent"):
		events = []object{candidate(step)}
	case strings.HasSuffix(path, ":generateContent"):
		_ = json.NewEncoder(w).Encode(candidate(nil))
		return
	default:
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if kind, isNamed := event["type"]; isNamed {
			fmt.Fprintf(w, "event: %s\n", kind)
		}
		fmt.Fprintf(w, "data: %s\n\n", encoded(event))
	}
}

func encoded(o object) string {
	data, _ := json.Marshal(o) // scripts hold only what JSON can
	return string(data)
}

const closing = "All done."

func messageEvents(id string, step *Step) []object {
	block, delta, reason := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": closing}, "end_turn"
	if step != nil {
		block, reason = object{"type": "tool_use", "id": id, "name": step.Tool, "input": object{}}, "tool_use"
		delta = object{"type": "input_json_delta", "partial_json": encoded(step.Args)}
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	message := object{"id": "m" + id, "type": "message", "role": "assistant", "model": "m", "content": []object{}, "usage": usage}
	return []object{
		{"type": "message_start", "message": message},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": reason}, "usage": usage},
		{"type": "message_stop"},
	}
}

func responseEvents(id string, step *Step) []object {
	item := object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": closing}}}
	if step != nil {
		item = object{"type": "function_call", "call_id": id, "name": step.Tool, "arguments": encoded(step.Args)}
		if step.Namespace != "" {
			item["namespace"] = step.Namespace
		}
	}
	return []object{
		{"type": "response.created", "response": object{"id": id}},
		{"type": "response.output_item.done", "item": item},
		{"type": "response.completed", "response": object{"id": id}},
	}
}

func candidate(step *Step) object {
	part := object{"text": closing}
	if step != nil {
		part = object{"functionCall": object{"name": step.Tool, "args": step.Args}}
	}
	return object{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}}
}
