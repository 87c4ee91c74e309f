package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/keyfile"
	"github.com/writlet/writlet/internal/printable"
)

func newInspect() *cobra.Command {
	cmd := &cobra.Command{
		Use: "inspect FILE", Args: arguments(1, 1), Short: "Show each link of a token, and what it narrowed",
		Long: `Show each link of a token, and what it narrowed.
Each link is checked against the one before, but who signed the root is not: use "check" or "token verify" for that.`,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		chain, err := keyfile.ReadChain(fileOrStdin(args[0]))
		if err != nil {
			return err
		}
		links, err := chain.UntrustedLinks()
		if err != nil {
			return err
		}
		views := viewLinks(links)
		if *asJSON {
			return printJSON(cmd, struct {
				ID    string     `json:"id"`
				Links []linkView `json:"links"`
			}{chain.ID(), views})
		}
		for _, v := range views {
			v.print(cmd.OutOrStdout())
		}
		return nil
	}
	return cmd
}

type linkView struct {
	Depth        int                        `json:"depth"`
	MaxDepth     int                        `json:"max_depth"`
	ID           string                     `json:"id"`
	JTI          string                     `json:"jti"`
	Purpose      string                     `json:"purpose,omitempty"`
	Subject      string                     `json:"subject,omitempty"`
	Claims       map[string]string          `json:"claims,omitempty"`
	Conversation string                     `json:"conversation,omitempty"`
	Issuer       string                     `json:"issuer"`
	Holder       string                     `json:"holder"`
	Audience     []string                   `json:"audience,omitempty"`
	IssuedAt     time.Time                  `json:"issued_at"`
	Expires      time.Time                  `json:"expires"`
	Scope        capability.Scope           `json:"scope"`
	Budgets      map[capability.Meter]int64 `json:"budgets,omitempty"`
	Ask          []string                   `json:"ask,omitempty"`
	AskUnless    []capability.Condition     `json:"ask_unless,omitempty"`
	Quotas       []quotaView                `json:"quotas,omitempty"`
	Pins         map[string]string          `json:"pins,omitempty"`
	Timeout      string                     `json:"timeout,omitempty"`
	Flow         []capability.FlowRule      `json:"flow,omitempty"`
	Vouch        []capability.Voucher       `json:"vouch,omitempty"`
	Narrowed     []string                   `json:"narrowed,omitempty"`
	Dropped      []string                   `json:"dropped,omitempty"`
	Unchanged    []string                   `json:"unchanged,omitempty"`
}

type quotaView struct {
	Tool     string  `json:"tool"`
	Sum      string  `json:"sum,omitempty"`
	Max      float64 `json:"max"`
	AskAbove float64 `json:"ask_above,omitempty"`
	Seconds  float64 `json:"per_seconds,omitempty"`
	By       string  `json:"by,omitempty"`
	text     string
}

func viewLinks(links []delegation.Link) []linkView {
	views := make([]linkView, len(links))
	for i, l := range links {
		views[i] = linkView{
			Depth: l.Depth, MaxDepth: l.MaxDepth, ID: l.ID, JTI: l.JTI, Purpose: l.Purpose,
			Subject: l.Identity.Subject, Claims: l.Identity.Claims, Conversation: l.Identity.Conversation,
			Issuer: l.Issuer, Holder: l.Holder.ID(), Audience: l.Audience,
			IssuedAt: l.IssuedAt.UTC(), Expires: l.Expires.UTC(),
			Scope: l.Scope, Budgets: l.Limits.Budgets, Ask: l.Limits.Ask, Pins: l.Limits.Pins,
		}
		views[i].AskUnless = l.Limits.AskUnless
		views[i].Flow, views[i].Vouch = l.Scope.Flow()
		for _, q := range l.Limits.Quotas {
			view := quotaView{q.Tool, q.Sum, q.Max, q.AskAbove, q.Per.Seconds(), q.By, q.String()}
			views[i].Quotas = append(views[i].Quotas, view)
		}
		if l.Limits.Timeout != 0 {
			views[i].Timeout = l.Limits.Timeout.String()
		}
		if i > 0 {
			views[i].compare(links[i-1].Scope)
		}
	}
	return views
}

func (v *linkView) compare(parent capability.Scope) {
	for _, name := range parent.Names() {
		if _, kept := v.Scope.Args(name); !kept {
			v.Dropped = append(v.Dropped, name)
		} else if only(v.Scope, name).Subsumes(only(parent, name)) == nil {
			v.Unchanged = append(v.Unchanged, name)
		} else {
			v.Narrowed = append(v.Narrowed, name)
		}
	}
}

func only(s capability.Scope, name string) capability.Scope {
	args, _ := s.Args(name)
	one, _ := capability.NewScope(map[string]capability.Args{name: args}) // part of a valid scope
	return one
}

func (v linkView) print(w io.Writer) {
	row := func(label, text string) {
		if text != "" {
			fmt.Fprintf(w, "  %-10s %s\n", printable.Text(label), printable.Text(text))
		}
	}
	fmt.Fprintf(w, "link %d  %s\n", v.Depth, v.ID)
	row("purpose", v.Purpose)
	if v.Depth == 0 {
		row("issuer", v.Issuer+" (not verified)")
		row("subject", v.Subject)
		for _, name := range slices.Sorted(maps.Keys(v.Claims)) {
			row("claim", name+"="+v.Claims[name])
		}
		row("conversation", v.Conversation)
	}
	row("holder", v.Holder)
	row("audience", strings.Join(v.Audience, ", "))
	expires := v.Expires.Format(time.RFC3339)
	if !time.Now().Before(v.Expires) {
		expires += " (expired)"
	}
	row("expires", expires)
	row("delegates", fmt.Sprintf("%d more times", v.MaxDepth-v.Depth))
	var builtins []string
	for _, name := range v.Scope.Names() {
		if slices.Contains(v.Unchanged, name) {
			continue
		}
		if text := describe(v.Scope, name); text == anyArguments && name != shortName(name) {
			builtins = append(builtins, name)
		} else {
			row(shortName(name), text)
		}
	}
	row("builtins", shortNames(builtins))
	for _, meter := range slices.Sorted(maps.Keys(v.Budgets)) {
		row("budget", fmt.Sprintf("%d %s", v.Budgets[meter], shortName(string(meter))))
	}
	for _, tool := range slices.Sorted(maps.Keys(v.Pins)) {
		row("pin", tool+" "+v.Pins[tool])
	}
	for _, q := range v.Quotas {
		row("quota", shortName(q.Tool)+": "+q.text)
	}
	row("ask", shortNames(v.Ask))
	for _, c := range v.AskUnless {
		row("ask", shortName(c.Tool)+", unless "+c.Unless.String())
	}
	row("timeout", v.Timeout)
	for _, rule := range v.Flow {
		row("label", rule.Name+", from "+rule.From.String())
		for _, name := range rule.Then.Names() {
			row("  then", shortName(name)+": "+describe(rule.Then, name))
		}
		row("  else", map[bool]string{true: "deny", false: "ask"}[rule.Deny])
	}
	for _, voucher := range v.Vouch {
		row("vouch", fmt.Sprintf("%s, from %s at %s", voucher.Kind, voucher.Tool, voucher.Path))
	}
	row("narrowed", shortNames(v.Narrowed))
	row("dropped", shortNames(v.Dropped))
	row("unchanged", shortNames(v.Unchanged))
}

const anyArguments = "any arguments"

// describe says in a line what a scope allows of one tool or effect.
func describe(s capability.Scope, name string) string {
	e := only(s, name).Effects()
	switch capability.Kind(name) {
	case capability.EffectRead:
		return describePaths(e.Read)
	case capability.EffectWrite:
		return describePaths(e.Write)
	case capability.EffectDelete:
		return describePaths(e.Delete)
	case capability.EffectExec:
		if e.AnyProgram {
			e.Programs = []string{"any program"}
		}
		if len(e.Toolchains)+len(e.ToolchainPaths.Roots()) == 0 {
			return strings.Join(e.Programs, ", ")
		}
		return fmt.Sprintf("%s; toolchains [%s], reading %d paths",
			strings.Join(e.Programs, ", "), strings.Join(e.Toolchains, ", "), len(e.ToolchainPaths.Roots()))
	}
	list := slices.Concat(append(slices.Collect(maps.Values(e.Secrets)), e.Net, e.Env, e.Sockets, e.Publish)...)
	if len(list) > 0 {
		return strings.Join(list, ", ")
	}
	args, _ := s.Args(name)
	if _, open := args["*"]; open && len(args) == 1 {
		return anyArguments
	}
	return args.String()
}

func describePaths(set capability.PathSet) string {
	var except []string
	protections := 0
	for _, e := range set.Exceptions() {
		if e.Origin == capability.FromDefaults {
			protections++
		} else {
			except = append(except, "the "+e.String())
		}
	}
	if protections > 0 {
		except = append(except, fmt.Sprintf("%d default protections", protections))
	}
	text := strings.Join(set.Roots(), ", ")
	if except != nil {
		text += "; less " + strings.Join(except, ", ")
	}
	return text
}

func shortName(name string) string { return strings.Replace(name, capability.Reserved, "", 1) }

func shortNames(names []string) string {
	short := make([]string, len(names))
	for i, name := range names {
		short[i] = shortName(name)
	}
	return strings.Join(short, ", ")
}
