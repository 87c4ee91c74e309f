package capability

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// String returns c as a policy file would have it.
func (c Constraint) String() string {
	if err := c.Err(); err != nil {
		return "invalid constraint: " + err.Error()
	}
	text := c.rule.String()
	switch {
	case !c.optional:
		return text
	case text == "any":
		return "{optional: true}"
	default:
		return strings.TrimSuffix(text, "}") + ", optional: true}"
	}
}

func (wildcard) String() string      { return "any" }
func (r exact) String() string       { return "{exact: " + printable(string(r)) + "}" }
func (r oneOf) String() string       { return "{one_of: " + list(r, printable) + "}" }
func (r notOneOf) String() string    { return "{not_one_of: " + list(r, printable) + "}" }
func (r contains) String() string    { return "{contains: " + list(r, printable) + "}" }
func (r subset) String() string      { return "{subset: " + list(r, printable) + "}" }
func (r allOf) String() string       { return "{all: " + list(r, rule.String) + "}" }
func (r anyOf) String() string       { return "{any: " + list(r, rule.String) + "}" }
func (r pattern) String() string     { return "{pattern: " + strconv.Quote(string(r)) + "}" }
func (r pathRule) String() string    { return "{paths: " + summary(r) + "}" }
func (r programRule) String() string { return "{programs: " + summary(r) + "}" }
func (r urlSet) String() string      { return "{urls: " + summary(r) + "}" }
func (r regex) String() string       { return "{regex: " + strconv.Quote(r.source) + "}" }
func (r email) String() string       { return "{email: " + list(r, strconv.Quote) + "}" }
func (r claim) String() string       { return "{claim: " + strconv.Quote(r.name) + "}" }
func (r fields) String() string      { return "{fields: " + r.args().String() + "}" }
func (r each) String() string        { return "{each: " + r.element.String() + "}" }

func (r length) String() string {
	var m mapping
	if r.min != 0 {
		m.add("min", strconv.FormatInt(r.min, 10))
	}
	if r.max != unbounded {
		m.add("max", strconv.FormatInt(r.max, 10))
	}
	return "{length: " + m.String() + "}"
}

func (r numberRange) String() string {
	var m mapping
	add := func(key string, b bound) {
		if !b.absent() {
			m.add(key, formatNumber(b.at))
		}
		if b.exclusive {
			m.add(key+"_inclusive", "false")
		}
	}
	add("min", r.min)
	add("max", r.max)
	return "{range: " + m.String() + "}"
}

// summary lists what the rule of an effect allows.
func summary(r rule) string {
	if urls, ok := r.(urlSet); ok {
		return list(rulesOf(urls), strconv.Quote)
	}
	if texts := textsOf(r); texts != nil {
		return list(texts, strconv.Quote)
	}
	return list(pathsOf(r).roots, strconv.Quote)
}

// String returns a as a policy file would have it.
func (a Args) String() string {
	var m mapping
	for _, name := range sortedKeys(a) {
		m.add(strconv.Quote(name), a[name].String())
	}
	return m.String()
}

// String returns r as a policy file of one line.
func (r Request) String() string {
	var m, files, exec, net, secrets mapping
	if r.TTL != 0 {
		m.add("ttl", r.TTL.String())
	}
	files.addList("read", r.Read)
	files.addList("write", r.Write)
	files.addList("edit", r.Edit)
	files.addList("deny", r.Deny)
	files.addList("readonly", r.ReadOnly)
	files.addList("unprotect", r.Unprotect)
	if r.Exec || r.AnyProgram {
		exec.add("programs", "any")
	} else {
		exec.addList("programs", r.Programs)
	}
	if r.Toolchains != nil {
		exec.add("toolchains", list(r.Toolchains, strconv.Quote))
	}
	exec.addList("env", r.Env)
	exec.addList("sockets", r.Sockets)
	exec.addList("publish", r.Publish)
	if r.Limits.Timeout != 0 {
		exec.add("timeout", r.Limits.Timeout.String())
	}
	net.addList("allow", r.Net)
	for _, name := range sortedKeys(r.Secrets) {
		secrets.add(strconv.Quote(name), "{hosts: "+list(r.Secrets[name], strconv.Quote)+"}")
	}
	tools, builtins := r.toolSections()
	m.addSection("files", files)
	m.addSection("exec", exec)
	m.addSection("net", net)
	m.addSection("secrets", secrets)
	m.addSection("tools", tools)
	m.addSection("builtins", builtins)
	m.addSection("limits", r.limitSection())
	m.addList("ask", mapped(filter(r.Limits.Ask, isEffect), shortName))
	return m.String()
}

func (r Request) toolSections() (tools, builtins mapping) {
	for _, name := range sortedKeys(r.Tools) {
		tool := mapping{"args: any"}
		if args := r.Tools[name]; args != nil {
			tool = mapping{"args: " + args.String()}
		}
		tool = append(tool, r.Limits.Of(name)...)
		if name == shortName(name) {
			tools.addSection(strconv.Quote(name), tool)
		} else {
			builtins.addSection(strconv.Quote(shortName(name)), tool)
		}
	}
	for _, name := range r.Without {
		builtins.add(strconv.Quote(shortName(name)), "false")
	}
	return tools, builtins
}

// Of returns the limits on one tool as a policy file has them, each as "key: value".
func (l Limits) Of(tool string) []string {
	var m, sums mapping
	terms := map[string][]string{}
	if n, ok := l.Budgets[CallsTo(tool)]; ok {
		terms[""] = []string{strconv.FormatInt(n, 10)}
	}
	for _, q := range filter(l.Quotas, func(q Quota) bool { return q.Tool == tool }) {
		terms[q.Sum] = append(terms[q.Sum], q.terms())
	}
	for _, arg := range sortedKeys(terms) {
		if arg == "" {
			m.add("max_calls", oneOrList(terms[arg]))
		} else {
			sums.add(strconv.Quote(arg), oneOrList(terms[arg]))
		}
	}
	m.addSection("sum", sums)
	conditions := filter(l.AskUnless, func(c Condition) bool { return c.Tool == tool })
	if slices.Contains(l.Ask, tool) {
		m.add("ask", "true")
	} else if conditions != nil {
		m.add("ask", oneOrList(mapped(conditions, func(c Condition) string {
			return "{unless: " + c.Unless.String() + "}"
		})))
	}
	if digest, ok := l.Pins[tool]; ok {
		m.add("pin", strconv.Quote(digest))
	}
	return m
}

func oneOrList(items []string) string {
	if len(items) == 1 {
		return items[0]
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func (r Request) limitSection() (limits mapping) {
	for _, meter := range []Meter{Calls, FilesDeleted, BytesWritten, BytesSent} {
		if n, ok := r.Limits.Budgets[meter]; ok {
			limits.add(string(meter), strconv.FormatInt(n, 10))
		}
	}
	return limits
}

// A mapping is a YAML flow mapping.
type mapping []string

func (m mapping) String() string { return "{" + strings.Join(m, ", ") + "}" }

func (m *mapping) add(key, value string) { *m = append(*m, key+": "+value) }

func (m *mapping) addList(key string, items []string) {
	if len(items) > 0 {
		m.add(key, list(items, strconv.Quote))
	}
}

func (m *mapping) addSection(key string, section mapping) {
	if len(section) > 0 {
		m.add(key, section.String())
	}
}

func list[T any](items []T, text func(T) string) string {
	return "[" + strings.Join(mapped(items, text), ", ") + "]"
}

// printable escapes what a terminal would act on or hide.
func printable(s string) string {
	var b strings.Builder
	for _, r := range s {
		switch {
		case unicode.IsPrint(r):
			b.WriteRune(r)
		case r > 0xffff:
			fmt.Fprintf(&b, `\U%08x`, r)
		default:
			fmt.Fprintf(&b, `\u%04x`, r)
		}
	}
	return b.String()
}

// brief keeps a message short however large the rule is.
func brief(s string) string {
	const most = 200
	if utf8.RuneCountInString(s) <= most {
		return s
	}
	return fmt.Sprintf("%.*s...", most, s)
}
