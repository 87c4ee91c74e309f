package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools/mcptool/internal/lines"
)

// maxPages ends a list whose cursors go round in a circle.
const maxPages = 100

var errTooManyPages = fmt.Errorf("the server's list is longer than the limit of %d pages", maxPages)

// A Page is a part of a list. It has the member that the list's method calls for.
type Page struct {
	Tools             []strictjson.Value `json:"tools,omitzero"`
	Resources         []strictjson.Value `json:"resources,omitzero"`
	ResourceTemplates []strictjson.Value `json:"resourceTemplates,omitzero"`
	Prompts           []strictjson.Value `json:"prompts,omitzero"`
	// NextCursor is nil on the last page.
	NextCursor *string `json:"nextCursor,omitzero"`
}

func (p Page) entries() []strictjson.Value {
	return slices.Concat(p.Tools, p.Resources, p.ResourceTemplates, p.Prompts)
}

func (p Page) repeats(o Page) bool {
	return slices.EqualFunc(p.entries(), o.entries(), func(a, b strictjson.Value) bool { return bytes.Equal(a, b) })
}

func (p Page) followedBy(o Page) Page {
	return Page{
		Tools:             append(p.Tools, o.Tools...),
		Resources:         append(p.Resources, o.Resources...),
		ResourceTemplates: append(p.ResourceTemplates, o.ResourceTemplates...),
		Prompts:           append(p.Prompts, o.Prompts...),
		NextCursor:        o.NextCursor,
	}
}

// Tools returns the definition of each tool.
func (s *Session) Tools(ctx context.Context) (all []json.RawMessage, err error) {
	var cursor *string
	for range maxPages {
		page, err := s.List(ctx, "tools/list", cursor)
		if err != nil {
			return nil, err
		}
		for _, tool := range page.Tools {
			all = append(all, json.RawMessage(tool))
		}
		if cursor = page.NextCursor; cursor == nil {
			return all, nil
		}
	}
	return nil, errTooManyPages
}

// List returns the page at cursor, or with none the first. Its NextCursor is never empty.
//
// The protocol makes an empty cursor one like any other, but many servers and clients mean
// the end by it. So it is followed here, and is the end if the server refuses it or starts again.
func (s *Session) List(ctx context.Context, method string, cursor *string) (Page, error) {
	page, err := s.page(ctx, method, cursor)
	if err != nil || !isEmpty(page.NextCursor) {
		return page, err
	}
	first, last := page, page
	if cursor != nil {
		if first, err = s.page(ctx, method, nil); err != nil {
			return Page{}, err
		}
	}
	for range maxPages {
		next, err := s.page(ctx, method, page.NextCursor)
		_, refused := errors.AsType[*jsonrpc.Error](err)
		if err != nil && !refused {
			return Page{}, err
		}
		if refused || next.repeats(first) || next.repeats(last) {
			page.NextCursor = nil
			return page, nil
		}
		page, last = page.followedBy(next), next
		if !isEmpty(page.NextCursor) {
			return page, nil
		}
	}
	return Page{}, errTooManyPages
}

func isEmpty(cursor *string) bool { return cursor != nil && *cursor == "" }

func (s *Session) page(ctx context.Context, method string, cursor *string) (page Page, err error) {
	r := Request{Method: method}
	if cursor != nil {
		r.Params = map[string]any{"cursor": *cursor}
	}
	result, err := s.Call(ctx, r)
	if err == nil && lines.Unmarshal(result, &page) != nil {
		err = fmt.Errorf("the server's answer to %s is malformed", method)
	}
	return page, err
}
