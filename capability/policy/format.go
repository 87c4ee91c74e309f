package policy

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/limit"
	"github.com/writlet/writlet/internal/resolve"
)

// Format returns a request as a policy file, for a person to read and keep. No
// text in the request can act on a terminal or be read as more than one value.
// It is an error if a file cannot say all that the request does.
func Format(req capability.Request) ([]byte, error) {
	if err := resolve.Validate(req); err != nil {
		return nil, err
	}
	lines, err := formatPolicy(req)
	if err != nil {
		return nil, err
	}
	text := []byte("version: 1\n" + strings.Join(append(lines, ""), "\n"))
	if _, err := Parse("the formatted policy", text); err != nil {
		return nil, err
	}
	return text, nil
}

func formatPolicy(req capability.Request) (lines []string, err error) {
	if req.TTL != 0 {
		lines = append(lines, "ttl: "+formatDuration(req.TTL))
	}
	var files, secrets, limits, asks []string
	for _, key := range filesKeys.names {
		files = append(files, formatList(key, *resolve.Lists(&req)["files."+key])...)
	}
	for _, name := range slices.Sorted(maps.Keys(req.Secrets)) {
		secrets = append(secrets, formatWord(name)+": {hosts: "+formatInline(req.Secrets[name])+"}")
	}
	for _, key := range limitsKeys.names {
		if n, ok := req.Limits.Budgets[capability.Meter(key)]; ok {
			limits = append(limits, fmt.Sprintf("%s: %d", key, n))
		}
	}
	for _, name := range req.Limits.Ask {
		if isEffect(name) {
			asks = append(asks, builtin.ShortName(name))
		}
	}
	tools, builtins, err := formatTools(req)
	if err != nil {
		return nil, err
	}
	flow, err := formatFlow(req.Flow)
	if err != nil {
		return nil, err
	}
	return slices.Concat(lines,
		nested("files", files), nested("exec", formatExec(req)), nested("net", formatList("allow", req.Net)),
		nested("secrets", secrets), nested("tools", tools), nested("builtins", builtins),
		nested("limits", limits), formatList("ask", asks), nested("flow", flow),
		nested("vouch", formatVouchers(req.Vouch))), nil
}

func formatFlow(labels []capability.Label) (lines []string, err error) {
	for _, l := range labels {
		then, err := formatPolicy(l.Then)
		if err != nil {
			return nil, fmt.Errorf("the label %q: %w", l.Name, err)
		}
		parts := append([]string{"from: " + l.From.String()}, nested("then", then)...)
		if len(then) == 0 {
			parts = append(parts, "then: {}")
		}
		if l.Deny {
			parts = append(parts, "else: deny")
		}
		lines = append(lines, nested(formatWord(l.Name), parts)...)
	}
	return lines, nil
}

func formatVouchers(vouchers []capability.Voucher) (lines []string) {
	byKind := map[string][]string{}
	for _, v := range vouchers {
		byKind[v.Kind] = append(byKind[v.Kind], fmt.Sprintf("- {tool: %s, path: %q}", formatWord(v.Tool), v.Path))
	}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		lines = append(lines, nested(formatWord(kind), byKind[kind])...)
	}
	return lines
}

func formatExec(req capability.Request) []string {
	lines := formatList("programs", req.Programs)
	if req.Exec || req.AnyProgram {
		lines = []string{"programs: any"}
	}
	if req.Toolchains != nil {
		lines = append(lines, "toolchains: "+formatInline(req.Toolchains))
	}
	lines = slices.Concat(lines,
		formatList("env", req.Env), formatList("sockets", req.Sockets), formatList("publish", req.Publish))
	if req.Limits.Timeout != 0 {
		lines = append(lines, "timeout: "+formatDuration(req.Limits.Timeout))
	}
	return lines
}

func formatTools(req capability.Request) (tools, builtins []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(req.Tools)) {
		lines, err := formatArgs(req.Tools[name])
		if err != nil {
			return nil, nil, fmt.Errorf("the tool %.80q: %w", name, err)
		}
		lines = append(lines, req.Limits.Of(name)...)
		lines = nested(formatWord(builtin.ShortName(name)), lines)
		if name == builtin.ShortName(name) {
			tools = append(tools, lines...)
		} else if !slices.Contains(req.Without, name) {
			builtins = append(builtins, lines...)
		}
	}
	for _, name := range req.Without {
		builtins = append(builtins, builtin.ShortName(name)+": false")
	}
	return tools, builtins, checkLimitsHavePlace(req)
}

// checkLimitsHavePlace refuses a limit on a tool that the request does not name.
func checkLimitsHavePlace(req capability.Request) error {
	limited := slices.DeleteFunc(slices.Clone(req.Limits.Ask), isEffect)
	limited = slices.AppendSeq(limited, maps.Keys(req.Limits.Pins))
	limited = append(limited, limit.OnCalls(req.Limits)...)
	for meter := range req.Limits.Budgets {
		if name, ok := strings.CutPrefix(string(meter), string(capability.CallsTo(""))); ok {
			limited = append(limited, name)
		}
	}
	for _, name := range limited {
		if _, ok := req.Tools[name]; !ok {
			return fmt.Errorf("a policy file cannot limit the tool %.80q without naming it; add it to the request",
				builtin.ShortName(name))
		}
	}
	return nil
}

func formatArgs(args capability.Args) ([]string, error) {
	_, open := args["*"]
	switch {
	case args == nil, open && len(args) == 1:
		return []string{"args: any"}, nil
	case len(args) == 0:
		return []string{"args: {}"}, nil
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(args)) {
		if slices.ContainsFunc(formOf(args[name]).parts(), func(f form) bool { return len(f.Exceptions) > 0 }) {
			return nil, fmt.Errorf("a policy file cannot hold the path exceptions on the argument %.80q", name)
		}
		lines = append(lines, formatWord(name)+": "+args[name].String())
	}
	return nested("args", lines), nil
}

func nested(key string, lines []string) []string {
	if len(lines) == 0 {
		return nil
	}
	out := []string{key + ":"}
	for _, line := range lines {
		out = append(out, "  "+line)
	}
	return out
}

// formatList gives each item a line, if they do not fit on one.
func formatList(key string, items []string) []string {
	const width = 90
	if line := key + ": " + formatInline(items); len(items) > 0 && len(line) <= width {
		return []string{line}
	}
	var lines []string
	for _, item := range items {
		lines = append(lines, "- "+formatWord(item))
	}
	return nested(key, lines)
}

func formatInline(items []string) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = formatWord(item)
	}
	return "[" + strings.Join(words, ", ") + "]"
}

var plainWord = lazyRegexp(`^(~/|\.?/|\.?[A-Za-z_])[\w./-]*$`)

// formatWord quotes all but plain names. Go's escapes are YAML's too.
func formatWord(s string) string {
	if _, isFlag := booleans[s]; plainWord().MatchString(s) && !isFlag && !ambiguous().MatchString(s) {
		return s
	}
	return strconv.Quote(s)
}

func formatDuration(d time.Duration) string {
	for _, unit := range []string{"d", "h", "m"} {
		if size := timeUnits[unit]; d%size == 0 && (unit != "d" || d > day) {
			return fmt.Sprintf("%d%s", d/size, unit)
		}
	}
	return d.String()
}
