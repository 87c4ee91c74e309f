package toolset

import (
	"bytes"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// The converter's work multiplies with these, and a page's author chooses them.
const (
	maxDepth  = 128
	maxIndent = 16
	maxCells  = 200_000
	maxBase   = 256 // bytes of the page's URL, which each link repeats
)

// The parser copies each unclosed formatting element into every later paragraph,
// so a small page can make a huge tree. Under another name, it leaves them alone.
var formatting = regexp.MustCompile(`(</?)(?i)((?:a|b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)[\s/>])`)

const disguise = "writlet-"

// markdown converts a page. Of one that is too tangled, it gives the bare text.
func markdown(page []byte, at *url.URL) (result string) {
	defer func() {
		if recover() != nil { // the converter panics on some pages, such as <h1>#</h1>
			result = bareText(page)
		}
	}()
	doc, err := html.Parse(bytes.NewReader(formatting.ReplaceAll(page, []byte("${1}"+disguise+"${2}"))))
	if err != nil || !new(shape).tame(doc, 0, 0) {
		return bareText(page)
	}
	var options []converter.ConvertOptionFunc
	if from := (&url.URL{Scheme: at.Scheme, Host: at.Host, Path: at.Path}).String(); len(from) <= maxBase {
		options = append(options, converter.WithDomain(from))
	}
	// A model needs no backslashes, and choosing where they go takes quadratic time.
	text, err := converter.NewConverter(converter.WithEscapeMode(converter.EscapeModeDisabled), converter.WithPlugins(
		base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(),
		table.NewTablePlugin(table.WithCellPaddingBehavior(table.CellPaddingBehaviorMinimal)),
	)).ConvertNode(doc, options...)
	if err != nil {
		return bareText(page)
	}
	return decode(text)
}

// A shape is the size of a page's tables, taken as one.
type shape struct{ rows, widest int }

// tame drops what is of no use as text, and reports whether the rest is within bounds.
func (s *shape) tame(n *html.Node, depth, indent int) bool {
	if name, ok := strings.CutPrefix(n.Data, disguise); ok && n.Type == html.ElementNode {
		n.Data, n.DataAtom = name, atom.Lookup([]byte(name))
	}
	n.Attr = slices.DeleteFunc(n.Attr, func(a html.Attribute) bool {
		return a.Key == "colspan" || a.Key == "rowspan" || strings.HasPrefix(a.Val, "data:")
	})
	if n.DataAtom == atom.Li || n.DataAtom == atom.Blockquote {
		indent++
	}
	children := 0
	for child := range n.ChildNodes() {
		if children++; depth == maxDepth || !s.tame(child, depth+1, indent) {
			return false
		}
	}
	if n.DataAtom == atom.Tr {
		s.rows, s.widest = s.rows+1, max(s.widest, children)
	}
	return indent <= maxIndent && s.rows*s.widest <= maxCells
}

func bareText(page []byte) string {
	var lines []string
	var hidden bool
	for tokens := html.NewTokenizer(bytes.NewReader(page)); ; {
		switch tokens.Next() {
		case html.ErrorToken:
			return strings.Join(lines, "\n")
		case html.StartTagToken:
			name, _ := tokens.TagName()
			hidden = atom.Lookup(name) == atom.Script || atom.Lookup(name) == atom.Style
		case html.TextToken:
			if text := bytes.TrimSpace(tokens.Text()); len(text) > 0 && !hidden {
				lines = append(lines, decode(text))
			}
		default:
			hidden = false
		}
	}
}
