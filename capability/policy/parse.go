package policy

import (
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/resolve"
	"github.com/writlet/writlet/internal/spelling"
)

func (r *reader) policy(root *yaml.Node) capability.Request {
	var req capability.Request
	for key, n := range r.fields(root, "", topKeys) {
		switch key {
		case "version":
			if n.Value != "1" && n.Value != "1.0" {
				r.fail(n, "this program reads version 1, not %s", describe(n))
			}
		case "ttl":
			req.TTL = quantity(r, n, parseDuration)
		case "files":
			r.listsIn(&req, n, key, filesKeys)
		case "net":
			r.listsIn(&req, n, key, netKeys)
		case "exec":
			r.exec(&req, n)
		case "secrets":
			req.Secrets = r.secrets(n)
		case "tools":
			r.tools(&req, n)
		case "builtins":
			r.builtins(&req, n)
		case "limits":
			r.limits(&req.Limits, n)
		case "ask":
			r.ask(&req.Limits, n)
		}
	}
	return req
}

func (r *reader) listsIn(req *capability.Request, n *yaml.Node, section string, keys keySet) {
	for key, value := range r.fields(n, section, keys) {
		*resolve.Lists(req)[section+"."+key] = r.texts(value, section+"."+key)
	}
}

func (r *reader) exec(req *capability.Request, n *yaml.Node) {
	for key, value := range r.fields(n, "exec", execKeys) {
		switch {
		case key == "timeout":
			req.Limits.Timeout = quantity(r, value, parseDuration)
		case key == "programs" && isAny(value):
			req.AnyProgram = true
		default:
			*resolve.Lists(req)["exec."+key] = r.texts(value, "exec."+key)
		}
	}
}

func (r *reader) secrets(n *yaml.Node) map[string][]string {
	secrets := map[string][]string{}
	for name, value := range r.pairs(n, "secrets") {
		if len(value.Content) == 0 || value.Kind != yaml.MappingNode {
			// What stands here is not repeated: it may be the secret itself.
			r.fail(name, "the secret %.60q needs {hosts: [...]}; its value comes from the variable of that name%s",
				name.Value, misplaced(name.Value))
		}
		section := "secrets." + name.Value
		for _, hosts := range r.fields(value, section, secretKeys) {
			secrets[name.Value] = r.texts(hosts, section+".hosts")
		}
	}
	return secrets
}

func (r *reader) tools(req *capability.Request, n *yaml.Node) {
	for name, value := range r.pairs(n, "tools") {
		if strings.HasPrefix(name.Value, capability.Reserved) {
			r.fail(name, `a tool's name cannot begin with %q; built-in tools go under "builtins", without it`,
				capability.Reserved)
		}
		if value.Kind != yaml.MappingNode && !isAny(value) {
			r.fail(name, "the tool %.60q needs any or {args: ...}, not %s%s",
				name.Value, describe(value), misplaced(name.Value))
		}
		r.tool(req, name.Value, value, "tools."+name.Value, capability.Args{})
	}
}

func (r *reader) builtins(req *capability.Request, n *yaml.Node) {
	for name, value := range r.pairs(n, "builtins") {
		if err := resolve.CheckBuiltin(name.Value); err != nil {
			r.fail(name, "%w%s", err, misplaced(name.Value))
		}
		kept, isFlag := booleans[value.Value]
		switch {
		case isFlag && !kept:
			req.Without = append(req.Without, capability.Reserved+name.Value)
		case isFlag || isAny(value) || value.Kind == yaml.MappingNode:
			r.tool(req, capability.Reserved+name.Value, value, "builtins."+name.Value, nil)
		default:
			r.fail(name, "the built-in %q needs false or keys such as max_calls, not %s", name.Value, describe(value))
		}
	}
}

// tool grants a tool, with args unless n says otherwise. A scalar opens them.
func (r *reader) tool(req *capability.Request, name string, n *yaml.Node, section string, args capability.Args) {
	if req.Tools == nil {
		req.Tools = map[string]capability.Args{}
	}
	if n.Kind == yaml.ScalarNode {
		req.Tools[name] = nil
		return
	}
	for key, value := range r.fields(n, section, toolKeys) {
		switch key {
		case "args":
			args = r.args(value, section+".args")
		case "max_calls":
			r.maxCalls(&req.Limits, name, value, section+".max_calls")
		case "sum":
			r.sums(&req.Limits, name, value, section+".sum")
		case "ask":
			r.toolAsk(&req.Limits, name, value, section+".ask")
		case "pin":
			pin := capability.Limits{Pins: map[string]string{name: r.text(value)}}
			if err := pin.Err(); err != nil {
				r.fail(value, "%w", err)
			}
			if req.Limits.Pins == nil {
				req.Limits.Pins = map[string]string{}
			}
			req.Limits.Pins[name] = pin.Pins[name]
		}
	}
	req.Tools[name] = args
}

func (r *reader) limits(limits *capability.Limits, n *yaml.Node) {
	for key, value := range r.fields(n, "limits", limitsKeys) {
		parse := parseCount
		if strings.HasPrefix(key, "bytes_") {
			parse = parseSize
		}
		setBudget(limits, capability.Meter(key), quantity(r, value, parse))
	}
}

func setBudget(limits *capability.Limits, meter capability.Meter, n int64) {
	if limits.Budgets == nil {
		limits.Budgets = map[capability.Meter]int64{}
	}
	limits.Budgets[meter] = n
}

var effectNames = []string{"fs.read", "fs.write", "fs.delete", "exec", "net", "env", "secret", "socket", "publish"}

func (r *reader) ask(limits *capability.Limits, n *yaml.Node) {
	for i, name := range r.texts(n, "ask") {
		if err := spelling.Check("effect", name, effectNames); err != nil && !strings.HasPrefix(name, "secret:") {
			r.fail(elements(n)[i], `%w; for a tool, put "ask: true" under its name`, err)
		}
		limits.Ask = append(limits.Ask, capability.Reserved+name)
	}
}
