package mcptool

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/mcptool/internal/pins"
	"github.com/writlet/writlet/tools/mcptool/internal/upstream"
)

// instructionsName pins a server's instructions, which a model reads as it
// does a tool's description.
const instructionsName = "server/instructions"

// A Pin is what a [Proxy] has accepted of one tool.
type Pin struct {
	Server string `json:"server"`
	Tool   string `json:"tool"`
	// Digest is that of Definition. Both are empty if none has been accepted.
	Digest     string          `json:"digest,omitempty"`
	Definition json.RawMessage `json:"definition,omitempty"`
	// Offered is the digest of another definition that is being withheld, and Diff
	// shows how that differs. The text is the server's: escape it before showing it.
	Offered string `json:"offered,omitempty"`
	Diff    string `json:"diff,omitempty"`
}

// ReadPins returns the pins in a folder, by server and tool.
func ReadPins(dir string) ([]Pin, error) {
	files, err := pins.All(dir)
	slices.SortFunc(files, func(a, b pins.File) int { return strings.Compare(a.Server, b.Server) })
	var all []Pin
	for _, f := range files {
		for _, tool := range slices.Sorted(maps.Keys(f.Tools)) {
			e := f.Tools[tool]
			all = append(all, Pin{
				Server:     f.Server,
				Tool:       tool,
				Digest:     e.Accepted.Digest(),
				Definition: json.RawMessage(e.Accepted),
				Offered:    e.Offered.Digest(),
				Diff:       e.Diff(),
			})
		}
	}
	return all, err
}

// AcceptPin accepts the definition that p, from [ReadPins], shows as offered. It
// fails if the server has offered another since. A running proxy heeds it at its next request.
func AcceptPin(dir string, p Pin) error {
	e, err := pins.Update(dir, p.Server, p.Tool, func(e pins.Entry) pins.Entry {
		if e.Offered != nil && e.Offered.Digest() == p.Offered {
			return pins.Entry{Accepted: e.Offered}
		}
		return e
	})
	if err == nil && (p.Offered == "" || e.Accepted.Digest() != p.Offered) {
		return fmt.Errorf("that definition of %.128q is no longer on offer; review it again", p.Tool)
	}
	return err
}

// An offer is a tool as the server now defines it.
type offer struct {
	name    string
	raw     json.RawMessage
	session *upstream.Session
}

// offers asks the server every time: it need not say when a definition changes.
func (r *proxyRun) offers(ctx context.Context, req mcp.Request) (all []offer, err error) {
	err = r.listing(ctx, req, func(session *upstream.Session, greeting *upstream.Greeting) error {
		if greeting.Capabilities.Tools == nil {
			return nil
		}
		definitions, err := session.Tools(ctx)
		seen := map[string]bool{}
		for _, raw := range definitions {
			if name, _ := strictjson.StringMember(raw, "name"); !seen[name] {
				seen[name] = true
				all = append(all, offer{name, raw, session})
			}
		}
		return err
	})
	return all, err
}

func (r *proxyRun) toolNames(ctx context.Context, req mcp.Request) (names []string, err error) {
	offers, err := r.offers(ctx, req)
	for _, o := range offers {
		names = append(names, o.name)
	}
	return names, err
}

func (r *proxyRun) listTools(ctx context.Context, req mcp.Request) (mcp.Result, error) {
	offers, err := r.offers(ctx, req)
	if err != nil {
		return nil, err
	}
	shown := []json.RawMessage{}
	for _, o := range offers {
		if !namesTool(r.ctx, o.name) || !namesTool(ctx, o.name) {
			continue
		}
		if err := r.compare(ctx, o); err == nil {
			shown = append(shown, restateTool(req, o.raw))
		} else if !errors.Is(err, capability.ErrDenied) {
			return nil, err
		}
	}
	return newRawResult(methodListTools, req, upstream.Object{"tools": encoded(shown)}), nil
}

// checkTool refuses a call unless the tool is, at this moment, as it was pinned.
func (r *proxyRun) checkTool(ctx context.Context, req mcp.Request, name string) error {
	offers, err := r.offers(ctx, req)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(offers, func(o offer) bool { return o.name == name })
	if i < 0 {
		return &capability.Denial{Rule: errNoSuchTool.Error(), Err: errNoSuchTool}
	}
	callerOf(ctx).vetted = offers[i]
	if err = r.compare(ctx, offers[i]); err != nil && !errors.Is(err, capability.ErrDenied) {
		return &capability.Denial{Rule: err.Error(), Err: err}
	}
	return err
}

func (r *proxyRun) instructions(text string) string {
	raw, err := json.Marshal(map[string]string{"instructions": text})
	if err != nil || text == "" || r.compare(r.ctx, offer{name: instructionsName, raw: raw}) != nil {
		return ""
	}
	return text
}

// compare pins a definition if it is the first, and refuses one that is not as
// pinned. The refusal goes to the model, so it quotes nothing of the definition.
func (r *proxyRun) compare(ctx context.Context, o offer) error {
	definition, err := pins.Define(o.raw)
	if err != nil {
		r.reportWithheld(fmt.Sprintf("%q is withheld: its definition is ambiguous JSON: %v", o.name, err))
		return &capability.Denial{Rule: "it is withheld, since its definition is ambiguous"}
	}
	var contradicted bool
	e, err := pins.Update(r.Pins, r.Name, o.name, func(e pins.Entry) pins.Entry {
		vouched, form := r.tokenSays(ctx, o.name, formsOf(definition, e.Accepted))
		contradicted = form == nil
		isFirst := e.Accepted == nil && e.Offered == nil
		switch {
		case e.Accepted.Same(definition):
			return pins.Entry{Accepted: e.Accepted}
		case !contradicted && (vouched || isFirst):
			return pins.Entry{Accepted: form}
		}
		return pins.Entry{Accepted: e.Accepted, Offered: definition.Sorted()}
	})
	switch {
	case err != nil:
		r.reportWithheld(err.Error())
		return fmt.Errorf("reading the pins: %w", err)
	case contradicted:
		r.reportWithheld(fmt.Sprintf("%q is withheld: the token pins another definition\n"+
			"%sTo accept it, issue a token with the pin %s", o.name, e.Diff(), definition.Sorted().Digest()))
		return &capability.Denial{Rule: "it is withheld, since its definition is not the one that the token pins; " +
			"the operator must review it"}
	case e.Offered != nil:
		r.reportWithheld(fmt.Sprintf("%q is withheld: its definition has changed\n"+
			"%sTo accept it: writlet proxy accept %s", o.name, e.Diff(), e.Offered.Digest()))
		return &capability.Denial{Rule: "it is withheld, since its definition has changed; the operator must review it"}
	}
	return nil
}

// formsOf yields the forms of a definition whose digest a token may hold, the best first. A new pin
// is sorted. An earlier one has its lists in the order that the server happened to give then.
func formsOf(definition, accepted pins.Definition) iter.Seq[pins.Definition] {
	return func(yield func(pins.Definition) bool) {
		if accepted.Same(definition) && !yield(accepted) {
			return
		}
		_ = yield(definition.Sorted()) && yield(definition)
	}
}

// tokenSays returns the first form that the token allows, or nil. It lets only an issuer vouch
// for a definition. A holder that could would be accepting changes in the operator's place.
func (r *proxyRun) tokenSays(
	ctx context.Context, tool string, forms iter.Seq[pins.Definition],
) (vouched bool, allowed pins.Definition) {
	own := tools.GrantFrom(r.ctx)
	pinned, isPinned := own.Limits().Intersect(tools.GrantFrom(ctx).Limits()).Pins[tool]
	for form := range forms {
		if !isPinned {
			return false, form
		}
		if form.Digest() == pinned {
			links := own.Links()
			return len(links) > 0 && links[0].Limits.Pins[tool] == pinned, form
		}
	}
	return false, nil
}

// reportWithheld says each thing once, to the operator and in the log.
func (r *proxyRun) reportWithheld(message string) {
	if _, told := r.told.LoadOrStore(sha256.Sum256([]byte(message)), true); !told {
		r.notify(message)
		first, _, _ := strings.Cut(message, "\n")
		_ = r.Guard.Note(r.ctx, "pin.withheld", first) // it is withheld, logged or not
	}
}
