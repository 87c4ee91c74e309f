package capability

import (
	"fmt"
	"time"
)

// A Request is authority as a person asks for it: a policy file holds one, and
// the functions below each make a small one. Paths may be relative to the
// workspace or begin with "~", and programs may be bare names. What a Request
// leaves out, or lists nothing for, is not granted.
type Request struct {
	// TTL is the lifetime. Zero means the parent's, or 24 hours when issuing.
	TTL time.Duration

	// Read, Write and Edit are files and folders. Write allows reading,
	// creating, changing and deleting; Edit, all but deleting. A path that does
	// not exist is a folder if it ends in a slash.
	Read, Write, Edit []string
	// Deny and ReadOnly take access, or changes, out of those grants. They are
	// patterns as in gitignore, without negation.
	Deny, ReadOnly []string
	// Unprotect lifts default protections. Only an issuer may.
	Unprotect []string
	// Real lists those of its paths, as they are spelt here, that are refused if a symlink is on the way.
	Real []string

	// Exec asks for whatever programs the parent may run, or any when issuing.
	// AnyProgram insists on any. Programs lists names and paths.
	Exec, AnyProgram bool
	Programs         []string
	// Toolchains are the presets for commands. Nil means the parent's, or those
	// found on PATH when issuing; an empty list means none.
	Toolchains []string
	// Env names the host's variables that commands may see.
	Env []string
	// Sockets are the host's Unix sockets that commands may connect to.
	Sockets []string
	// Publish lists, in decimal, the ports on which the host's loopback leads to commands' servers.
	Publish []string

	// Net holds rules of the form "[METHOD ][SCHEME://]HOST[:PORT][/PATH]".
	Net []string
	// Secrets binds the host's variable of each name to such rules.
	Secrets map[string][]string

	// Tools grants tools by their names in a token, where the built-in write_file is
	// "writlet:write_file". Nil Args ask for whatever the parent allows, or any
	// arguments when issuing.
	Tools map[string]Args
	// Without names the built-in tools to leave out, though effects imply them.
	Without []string

	Limits Limits

	// Flow narrows what may be done after some reads, and Vouch says where vouched values come from.
	Flow  []Label
	Vouch []Voucher
}

// Read asks to read files and folders.
func Read(paths ...string) Request { return Request{Read: paths} }

// Write asks to read, create, change and delete files and folders.
func Write(paths ...string) Request { return Request{Write: paths} }

// Edit asks for what [Write] does, without deleting.
func Edit(paths ...string) Request { return Request{Edit: paths} }

// Deny gives up all access to what matches the patterns.
func Deny(patterns ...string) Request { return Request{Deny: patterns} }

// ReadOnly gives up changing what matches the patterns.
func ReadOnly(patterns ...string) Request { return Request{ReadOnly: patterns} }

// Exec asks to run whatever programs the parent may.
func Exec() Request { return Request{Exec: true} }

// Programs asks to run the named programs only.
func Programs(names ...string) Request { return Request{Programs: names} }

// Env asks that commands see these variables of the host.
func Env(names ...string) Request { return Request{Env: names} }

// Sockets asks that commands may connect to these Unix sockets of the host.
func Sockets(paths ...string) Request { return Request{Sockets: paths} }

// Publish asks that the host's programs may reach commands' servers at these ports of the loopback.
func Publish(ports ...uint16) Request {
	return Request{Publish: mapped(ports, func(port uint16) string { return fmt.Sprint(port) })}
}

// Net asks to reach what matches the rules, such as "example.com" or
// "GET https://api.example.com/v1/".
func Net(rules ...string) Request { return Request{Net: rules} }

// Tool asks to call a tool. Nil args ask for whatever the parent allows. To constrain
// a built-in tool, put [Reserved] before its name.
func Tool(name string, args Args) Request { return Request{Tools: map[string]Args{name: args}} }

// TTL asks for a lifetime of d. If d is not positive, the request is refused.
func TTL(d time.Duration) Request {
	if d == 0 {
		d = -1 // zero would mean as long as possible
	}
	return Request{TTL: d}
}

// Budget caps a meter at n, for a token and all that it delegates to.
func Budget(meter Meter, n int64) Request {
	return Request{Limits: Limits{Budgets: map[Meter]int64{meter: n}}}
}

// Ask makes each effect of these kinds wait for an approval.
func Ask(kinds ...Kind) Request {
	return Request{Limits: Limits{Ask: mapped(kinds, func(k Kind) string { return string(k) })}}
}

// Merge returns one request for all that the requests grant, under the
// tightest of their limits. Asking for one tool twice is an error.
func Merge(requests ...Request) (Request, error) {
	all := Request{Secrets: map[string][]string{}, Tools: map[string]Args{}}
	for _, r := range requests {
		all.TTL = shorter(all.TTL, r.TTL)
		all.Limits = all.Limits.Intersect(r.Limits)
		all.Flow, all.Vouch = append(all.Flow, r.Flow...), append(all.Vouch, r.Vouch...)
		all.Exec = all.Exec || r.Exec
		all.AnyProgram = all.AnyProgram || r.AnyProgram
		for i, list := range r.lists() {
			if *list != nil { // for Toolchains, an empty list is not the same as none
				into := all.lists()[i]
				*into = append(nonNil(*into), *list...)
			}
		}
		for name, rules := range r.Secrets {
			all.Secrets[name] = append(all.Secrets[name], rules...)
		}
		for _, name := range sortedKeys(r.Tools) {
			if _, twice := all.Tools[name]; twice {
				return Request{}, fmt.Errorf(
					"tool %.80q is requested twice; give all its constraints at once", shortName(name))
			}
			all.Tools[name] = r.Tools[name]
		}
	}
	return all, nil
}

func (r *Request) lists() []*[]string {
	return []*[]string{
		&r.Read, &r.Write, &r.Edit, &r.Deny, &r.ReadOnly, &r.Unprotect, &r.Real,
		&r.Programs, &r.Toolchains, &r.Env, &r.Sockets, &r.Publish, &r.Net, &r.Without,
	}
}
