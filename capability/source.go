package capability

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/writlet/writlet/internal/urlrule"
)

// A Source says which reads put a label on a conversation.
type Source struct {
	// Files are paths, each with all beneath it.
	Files []string `json:"files,omitempty"`
	// Tools are named as in [Limits]. AnyTool is all but the built-in ones, whose effects count.
	Tools   []string `json:"tools,omitempty"`
	AnyTool bool     `json:"any_tool,omitzero"`
	// Net are hosts, on any port unless they name one. AnyNet is every connection, those to a host's
	// socket or a published port included.
	Net    []string `json:"net,omitempty"`
	AnyNet bool     `json:"any_net,omitzero"`
	// Except turns the source round: it is every file, tool and connection but these. Net are then
	// rules, as in a grant.
	Except bool `json:"except,omitzero"`

	files PathSet
	hosts []urlrule.Rule
}

func (s Source) compiled() (_ Source, err error) {
	if !s.Except && !s.AnyTool && !s.AnyNet && len(s.Files)+len(s.Tools)+len(s.Net) == 0 {
		return s, errors.New("from names nothing, so no read would bring it")
	}
	s.Files, s.Tools, s.Net, s.hosts = slices.Clone(s.Files), slices.Clone(s.Tools), slices.Clone(s.Net), nil
	if s.files, err = NewPathSet(s.Files); err != nil {
		return s, err
	}
	for _, text := range s.Net {
		rule, err := urlrule.Parse(text)
		if err != nil {
			return s, err
		}
		// A tunnel shows no path, and a server may read one path as another.
		if !s.Except && (rule.Method != "" || rule.Path != "") {
			return s, fmt.Errorf("from names a whole host, and %.120q has a method or a path", text)
		}
		s.hosts = append(s.hosts, rule)
	}
	return s, nil
}

// HasTool reports whether calling a tool is such a read. The source must be one of a [Scope]'s.
func (s Source) HasTool(name string) bool {
	isNamed := slices.Contains(s.Tools, name)
	if name == "" || strings.HasPrefix(name, Reserved) {
		return isNamed && !s.Except
	}
	return s.Except != (isNamed || s.AnyTool)
}

// HasEffect reports whether an effect is such a read. The source must be one of a [Scope]'s.
func (s Source) HasEffect(e Effect) bool {
	switch e.Kind {
	case EffectRead:
		return s.Except != s.files.inRoots(e.Target)
	case EffectSocket, EffectPublish:
		return s.Except != s.AnyNet
	case EffectNet:
		request, err := urlrule.Request(e.Method, e.Target)
		return err != nil || s.Except != (s.AnyNet || s.hasRequest(request))
	}
	return false
}

func (s Source) hasRequest(request urlrule.Rule) bool {
	if s.Except {
		return request.Within(s.hosts)
	}
	return slices.ContainsFunc(s.hosts, func(host urlrule.Rule) bool {
		host.Scheme = ""
		if slices.Contains([]uint16{0, 80, 443}, host.Port) {
			host.Port = request.Port
		}
		return host.Host == "*" || request.Within([]urlrule.Rule{host})
	})
}

// String returns s as a policy file has it.
func (s Source) String() string {
	var m mapping
	add := func(key string, items []string, isAny bool) {
		if isAny {
			m.add(key, "any")
		} else if len(items) > 0 {
			m.add(key, list(items, strconv.Quote))
		}
	}
	add("files", s.Files, false)
	add("tools", mapped(s.Tools, shortName), s.AnyTool)
	add("net", s.Net, s.AnyNet)
	if s.Except {
		return "{except: " + m.String() + "}"
	}
	return m.String()
}
