package capability

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/writlet/writlet/internal/pathglob"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/internal/urlrule"
)

// A Kind is a kind of effect. Its value is its name in a token.
type Kind string

// The kinds of effect.
const (
	EffectRead   Kind = Reserved + "fs.read"   // read or list a path
	EffectWrite  Kind = Reserved + "fs.write"  // create or change one
	EffectDelete Kind = Reserved + "fs.delete" // remove one, or move it away
	EffectExec   Kind = Reserved + "exec"      // start a program
	EffectNet    Kind = Reserved + "net"       // make a request or connection
	EffectEnv    Kind = Reserved + "env"       // see a variable of the host
	EffectSecret Kind = Reserved + "secret"    // have a secret sent to a host

	EffectSocket  Kind = Reserved + "socket"  // have a command connect to a Unix socket of the host's
	EffectPublish Kind = Reserved + "publish" // have a command serve a port of the host's loopback
)

// String returns the name that people see, such as "fs.read".
func (k Kind) String() string { return shortName(string(k)) }

// An Effect is one thing that a call does to the world.
type Effect struct {
	Kind Kind
	// Target is a path or program as a [PathSet] has them, a URL, a port, or the name
	// of a variable or secret. A raw connection is "tcp://HOST:PORT".
	Target string
	// Dir says that the path is a folder, or is being made one.
	Dir bool
	// Facts are what has been found of the path. The file tools and the sandbox
	// find them; leave them empty unless you have.
	Facts Facts
	// Method is the HTTP method, or "" for any.
	Method string
	// Host is the host, or the whole URL, to which a secret is sent.
	Host string
}

// ParseEffect reads an effect from its short name and its arguments, such as
// "net" and {"method":"GET","url":"https://example.com/"}. It reports false if
// name is not that of an effect.
func ParseEffect(name string, args []byte) (e Effect, isEffect bool, err error) {
	e.Kind = Kind(Reserved + shortName(name))
	shape, ok := shapes[e.Kind]
	if !ok {
		return Effect{}, false, nil
	}
	fields := map[string]*string{shape.target: &e.Target}
	switch e.Kind {
	case EffectNet:
		fields["method"] = &e.Method
	case EffectSecret:
		fields = map[string]*string{"name": &e.Target, "host": &e.Host}
	}
	m, err := strictjson.Object(args)
	if err != nil {
		return Effect{}, true, fmt.Errorf("arguments: %w", err)
	}
	for arg, field := range fields {
		*field, _ = strictjson.String(m[arg])
		mayBeEmpty := arg == "method" && m[arg] == nil
		if *field == "" && !mayBeEmpty {
			return Effect{}, true, fmt.Errorf("%v needs a string argument %q", e.Kind, arg)
		}
		delete(m, arg)
	}
	if err := m.Only(); err != nil {
		return Effect{}, true, fmt.Errorf("arguments of %v: %w", e.Kind, err)
	}
	return e, true, nil
}

// CheckEffect returns nil if the scope allows e, and otherwise a [*Denial].
func (s Scope) CheckEffect(e Effect) error {
	var r rule
	if shape, ok := shapes[e.Kind]; ok {
		r = s.ruleFor(e.entryName(), shape.target)
	}
	if r != nil && r.allows(e.value()) {
		return nil
	}
	return e.denial(r)
}

// ruleFor returns nil if the scope lacks the name or the argument.
func (s Scope) ruleFor(name, arg string) rule { return s.entries[name].named[arg].rule }

// Each secret has an entry of its own: with name and host as two arguments of
// one entry, any granted secret could go to any other's host.
const secretPrefix = string(EffectSecret) + ":"

func (e Effect) entryName() string {
	if e.Kind == EffectSecret {
		return secretPrefix + e.Target
	}
	return string(e.Kind)
}

func (e Effect) value() value {
	v := value{text: e.Target, dir: e.Dir, facts: e.Facts, method: e.Method}
	if e.Kind == EffectSecret {
		v.text = e.Host
		if !strings.Contains(e.Host, "://") {
			v.text = "https://" + e.Host
		}
	}
	return v
}

// denial explains why r, which may be nil, refuses e.
func (e Effect) denial(r rule) *Denial {
	d := &Denial{Code: CodeNotGranted, Name: e.Kind.String(), Target: e.Target}
	d.Rule = "the token has no " + e.Kind.String() + " grant"
	if r != nil {
		d.Rule = "it is not within " + brief(summary(r))
	}
	switch e.Kind {
	case EffectRead, EffectWrite, EffectDelete, EffectExec:
		e.explainPath(d, r)
	case EffectNet, EffectSecret:
		e.explainURL(d)
	case EffectEnv:
		d.Missing = new(Env(e.Target))
	case EffectSocket:
		d.Missing = new(Sockets(e.Target))
	case EffectPublish:
		d.Missing = &Request{Publish: []string{e.Target}}
	default:
		d.Rule = "it is not a known effect"
	}
	return d
}

func (e Effect) explainPath(d *Denial, r rule) {
	if !isCleanPath(e.Target) {
		d.Rule = fmt.Sprintf("it is not a clean absolute path of at most %d bytes", maxPath)
		return
	}
	ask := map[Kind]func(...string) Request{
		EffectRead: Read, EffectWrite: Edit, EffectDelete: Write, EffectExec: Programs,
	}
	root := joinRoot(e.Target, e.Dir)
	for !utf8.ValidString(root) { // a token cannot name it, but can name a folder above
		root = joinRoot(path.Dir(strings.TrimSuffix(root, "/")), true)
	}
	d.Missing = new(ask[e.Kind](root))
	if paths, ok := r.(pathRule); ok {
		if exception := paths.exceptionGiven(e.Target, e.Dir, e.Facts); exception != nil {
			d.Rule = "it falls under the " + exception.String()
			if exception.Origin == FromDefaults {
				d.Missing.Unprotect = []string{pathglob.Escape(e.Target)}
			} else {
				d.isExcepted = true
			}
		}
	}
}

func (e Effect) explainURL(d *Denial) {
	request, err := urlrule.Request(e.Method, e.value().text)
	switch {
	case err != nil:
		d.Target = "" // it may hold a credential
		d.Rule = "the URL is not understood: " + err.Error()
	case e.Kind == EffectNet:
		// The rule has no user name or query, either of which may be a credential.
		d.Target = request.String()
		d.Missing = new(Net(d.Target))
	default:
		d.Target += " to " + request.Host
		d.Missing = &Request{Secrets: map[string][]string{e.Target: {request.String()}}}
	}
}

// A shape is the arguments that an effect has in a token, and the constraint
// types that each may have besides exact. Enforcement reads an effect's entry
// as well as checking against it, so it has to be one that can be read.
type shape struct {
	target string
	types  map[string][]string
}

var (
	pathShape = shape{"path", map[string][]string{"path": {"writlet:path_set"}}}
	shapes    = map[Kind]shape{
		EffectRead:   pathShape,
		EffectWrite:  pathShape,
		EffectDelete: pathShape,
		EffectExec: {"program", map[string][]string{
			"program": {"wildcard", "writlet:program_set"}, "read": {"writlet:path_set"}, "toolchain": {"one_of"},
		}},
		EffectNet:     {"url", map[string][]string{"url": {"writlet:url_set"}, "method": {"wildcard"}}},
		EffectEnv:     {"name", map[string][]string{"name": {"one_of"}}},
		EffectSocket:  {"path", map[string][]string{"path": {"one_of"}}},
		EffectPublish: {"port", map[string][]string{"port": {"one_of"}}},
		EffectSecret:  {"url", map[string][]string{"url": {"writlet:url_set"}, "method": {"wildcard"}}},
	}
)

func kindOf(name string) Kind {
	if strings.HasPrefix(name, secretPrefix) {
		return EffectSecret
	}
	return Kind(name)
}

func isEffect(name string) bool { return shapes[kindOf(name)].target != "" }

func checkEffectShape(name string, e entry) error {
	shape, ok := shapes[kindOf(name)]
	if !ok {
		return nil
	}
	if name == string(EffectSecret) {
		return errors.New("a secret's entry must be named " + secretPrefix + "NAME")
	}
	if _, named := e.named[shape.target]; !named || e.open {
		return fmt.Errorf("an effect must constrain %q, and cannot have open arguments", shape.target)
	}
	for _, arg := range e.names {
		c := e.named[arg]
		mustBeOptional := arg != shape.target
		if !shape.fits(arg, c.rule) || c.optional != mustBeOptional {
			return fmt.Errorf("argument %.64q cannot be %s in this effect", arg, brief(c.String()))
		}
	}
	return nil
}

func (s shape) fits(arg string, r rule) bool {
	kind := r.encode().Type
	for _, allowed := range s.types[arg] {
		if kind == allowed || kind == "exact" && arg != "method" {
			return true
		}
	}
	return false
}
