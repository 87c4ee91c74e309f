package policy

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/writlet/writlet/internal/strictjson"
)

// A reader reads one file. It keeps its first error and reads on, so that its
// callers need not check at each step.
type reader struct {
	filename string
	lines    [][]rune
	marks    []mark
	budget   int // bytes left before aliases have expanded too far
	err      error
}

func (r *reader) failAt(line, column int, format string, args ...any) {
	if r.err == nil {
		r.err = &Error{r.filename, max(line, 1), max(column, 1), fmt.Errorf(format, args...)}
	}
}

func (r *reader) fail(n *yaml.Node, format string, args ...any) {
	r.failAt(n.Line, n.Column, format, args...)
}

// document returns the file's one document, with aliases replaced by what they
// stand for. It is an empty node if the file has none, or cannot be read.
func (r *reader) document(data []byte) *yaml.Node {
	root := &yaml.Node{Kind: yaml.ScalarNode}
	for _, doc := range r.documents(r.decode(data)) {
		if isEmpty(doc) {
			continue
		}
		if !isEmpty(root) {
			r.fail(doc, `a second document begins here; a policy is one document, so remove the "---" and join them`)
		}
		root = doc
	}
	r.budget = maxSize
	if r.expand(root, 0); r.err != nil {
		return &yaml.Node{Kind: yaml.ScalarNode}
	}
	return root
}

func (r *reader) documents(text string) []*yaml.Node {
	var docs []*yaml.Node
	loader, err := yaml.NewLoader(strings.NewReader(text))
	for err == nil && r.err == nil {
		var doc yaml.Node
		if err = loader.Load(&doc); err == nil {
			docs = append(docs, doc.Content...)
		}
	}
	if syntax, ok := errors.AsType[*yaml.LoadError](err); ok {
		r.failSyntax(syntax)
	} else if !errors.Is(err, io.EOF) {
		r.failAt(1, 1, "%w", err)
	}
	return docs
}

func (r *reader) failSyntax(e *yaml.LoadError) {
	text := fmt.Sprintf("%.200s", e.Message)
	if e.ContextMsg != "" && e.ContextMark.Line != e.Mark.Line {
		text += fmt.Sprintf(" (%s that begins on line %d)", e.ContextMsg, e.ContextMark.Line)
	}
	// The fault often shows only on the line after its cause.
	near := r.line(e.Mark.Line-1) + "\n" + r.line(e.Mark.Line)
	switch line := r.line(e.Mark.Line); {
	case strings.HasPrefix(line, "```"):
		text += "; remove the Markdown fence"
	case strings.Contains(e.Message, "Unicode character escape"):
		text += "; write the character itself, or make the whole file valid JSON"
	case strings.Contains(near, "\u00a0"):
		text += "; replace the no-break space here or on the line before"
	case strings.HasPrefix(strings.TrimSpace(near), "//"):
		text += `; a comment starts with "#"`
	case strings.Contains(e.ContextMsg, "alias") || strings.Contains(e.Message, "anchor"):
		text += `; put quotes around a value that starts with "*" or "&"`
	case strings.Contains(line[:len(line)-len(strings.TrimLeft(line, " \t"))], "\t"):
		text += "; indent with spaces, not tabs"
	}
	r.failAt(e.Mark.Line, e.Mark.Column, "not valid YAML: %s", text)
}

func (r *reader) line(n int) string {
	if n < 1 || n > len(r.lines) {
		return ""
	}
	return string(r.lines[n-1])
}

// maxDepth leaves room for the deepest constraint, and ends a circle of aliases.
const maxDepth = 128

// expand replaces aliases, and refuses what readers of YAML disagree on.
func (r *reader) expand(n *yaml.Node, depth int) {
	r.budget -= len(n.Value) + 1
	switch {
	case r.budget < 0:
		r.fail(n, "with its aliases expanded, the policy is larger than the limit of 1 MiB")
	case depth > maxDepth:
		r.fail(n, "values nest more than %d deep", maxDepth)
	case n.Style&yaml.TaggedStyle != 0 || n.Tag == "!":
		r.fail(n, `tags such as %.40q are not supported; put quotes around a value that starts with "!"`, n.Tag)
	case isPlain(n) && n.Value == "<<":
		r.fail(n, `merge keys ("<<") are not supported; write the keys out`)
	case isEmpty(n) && n.Anchor != "":
		r.fail(n, `an anchor has no value; put quotes around a value that starts with "&"`)
	}
	for i := 0; i < len(n.Content) && r.err == nil; i++ {
		if n.Content[i].Kind == yaml.AliasNode {
			n.Content[i] = n.Content[i].Alias
		}
		r.expand(n.Content[i], depth+1)
	}
}

// decode returns the file as UTF-8 with plain line ends.
func (r *reader) decode(data []byte) string {
	if len(data) > maxSize {
		r.failAt(1, 1, "the policy is larger than the limit of 1 MiB")
		return ""
	}
	decoded, _, err := transform.Bytes(xunicode.BOMOverride(transform.Nop), data)
	if err != nil {
		r.failAt(1, 1, "this is not UTF-8 or UTF-16 text; save the file as UTF-8")
		return ""
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(decoded))
	isUTF8 := utf8.Valid(data)
	for i, line := range strings.Split(text, "\n") {
		r.lines = append(r.lines, []rune(line))
		for column, c := range r.lines[i] {
			switch {
			case c == utf8.RuneError && !isUTF8: // in UTF-8, it is the character itself
				r.failAt(i+1, column+1, "this is not UTF-8 or UTF-16 text; save the file as UTF-8")
			case c != '\t' && unicode.IsControl(c) || strings.ContainsRune("\u2028\u2029\ufeff\ufffe\uffff", c):
				// Some of these end a line, and so a comment, for YAML and not for an editor.
				r.failAt(i+1, column+1,
					"the hidden character %U is not allowed; remove it, and save the file as UTF-8", c)
			}
		}
	}
	return joinSurrogates(text)
}

var surrogatePair = lazyRegexp(`\\\\|\\u(?i:d[89ab]..)\\u....`)

// joinSurrogates rewrites the one escape that JSON has and YAML lacks.
func joinSurrogates(text string) string {
	if _, err := strictjson.Object([]byte(text)); err != nil {
		return text
	}
	return surrogatePair().ReplaceAllStringFunc(text, func(escape string) string {
		if c, _ := strictjson.String(strictjson.Value(`"` + escape + `"`)); c != `\` {
			return strings.Trim(strconv.QuoteToASCII(c), `"`)
		}
		return escape
	})
}

// lazyRegexp keeps the cost out of each start of a program that reads no policy.
func lazyRegexp(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}
