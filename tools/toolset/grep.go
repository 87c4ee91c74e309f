package toolset

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/fstool"
)

const (
	maxMatches = 200
	maxWorkers = 8
	batchSize  = 32 // files handed to a worker at once: one alone costs less than the handing
)

type grepArgs struct {
	Pattern  string   `json:"pattern" jsonschema:"An RE2 regular expression for one line. (?i) ignores case."`
	Path     filename `json:"path,omitempty" jsonschema:"The folder or file to search. The default is the workspace."`
	Include  string   `json:"include,omitempty" jsonschema:"Files to search, such as *.go or src/**/*.{ts,tsx}."`
	Encoding string   `json:"encoding,omitempty" jsonschema:"The encoding of files with no BOM, if not UTF-8."`
}

func (s *set) grepTool() *tools.Tool {
	return define(s, builtin.Grep,
		"Search the content of files, giving path:line:text for each line that matches. "+
			"Binary files and symlinks are left out, and so is what git ignores, unless path names it.",
		s.grep, func(ctx context.Context, in grepArgs) error { return s.checkSearch(ctx, in.Path) }, tools.ReadOnly())
}

// A grep searches files in parallel, and reports them in order.
type grep struct {
	*search
	matcher *matcher
	asked   textEncoding
	strays  atomic.Int64 // files with bytes that may have hidden or garbled a match
	list    listing
	quoted  []tools.Effect // the files whose lines are in list
	full    atomic.Bool
	anyFile bool // passed the filter
}

type batch struct {
	files []fstool.Entry
	hits  [][]hit // for each file, once done is closed
	done  chan struct{}
}

func (s *set) grep(ctx context.Context, in grepArgs) (_ string, err error) {
	g := &grep{list: listing{most: maxMatches}}
	if g.matcher, err = newMatcher(in.Pattern); err != nil {
		return "", err
	}
	if g.asked, err = encodingNamed(in.Encoding); err != nil {
		return "", err
	}
	if g.search, err = s.newSearch(ctx, in.Path, in.Include); err != nil {
		return "", err
	}
	g.each = g.searchFiles
	if err := g.run(ctx, in.Path); err != nil {
		return "", err
	}
	// A search is logged as a read of its folder. This says which files the model saw.
	if g.quoted != nil {
		if err := s.guard.Note(ctx, "grep.matched", "", g.quoted...); err != nil {
			return "", err
		}
	}
	text := g.list.result("[No matches.]", "Narrow the pattern, the path or include.")
	switch {
	case g.list.lines > 0:
	case !g.anyFile && in.Include != "":
		text += "[No file was searched.]\n" + howRead("include", in.Include)
	case regexp.QuoteMeta(in.Pattern) != in.Pattern || strings.Contains(in.Pattern, "\n"):
		text += `[The pattern was read as RE2, within one line: "|" with no backslash separates choices, ` +
			`and text between \Q and \E is taken as it stands.]` + "\n"
	}
	text += g.footnote(ctx, g.list.lines > 0)
	if n := g.strays.Load(); n > 0 {
		text += fmt.Sprintf("[%d files have bytes that are not %s, which read as \uFFFD. To search such a file, %s.]\n",
			n, g.asked, nameEncoding)
	}
	return text, nil
}

func (g *grep) searchFiles(files iter.Seq[fstool.Entry]) bool {
	workers := min(runtime.GOMAXPROCS(0), maxWorkers)
	work, inOrder := make(chan *batch, 2*workers), make(chan *batch, 2*workers)
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() { g.work(work) })
	}
	wg.Go(func() { g.report(inOrder) })
	var pending []fstool.Entry
	send := func() {
		b := &batch{files: pending, done: make(chan struct{})}
		inOrder <- b
		work <- b
		pending = nil
	}
	for f := range files {
		if g.full.Load() {
			break
		}
		g.anyFile = true
		if f.Type().IsRegular() {
			pending = append(pending, f)
		} else if f.Type() != fs.ModeSymlink {
			g.notText.add(g.show(f))
		}
		if len(pending) == batchSize {
			send()
		}
	}
	send()
	close(work)
	close(inOrder)
	wg.Wait()
	return !g.full.Load()
}

func (g *grep) work(batches <-chan *batch) {
	lines := g.matcher.newScanner(g.asked)
	for b := range batches {
		room := maxMatches + 1 // one more shows that the list is cut
		for _, f := range b.files {
			if room == 0 || g.full.Load() {
				break
			}
			hits, err := lines.scanFile(f, room)
			if err != nil {
				g.unreadable.add(g.show(f))
			}
			if lines.binary {
				g.notText.add(g.show(f))
			}
			if lines.strays {
				g.strays.Add(1)
			}
			b.hits, room = append(b.hits, hits), room-len(hits)
		}
		close(b.done)
	}
}

func (g *grep) report(batches <-chan *batch) {
	for b := range batches {
		<-b.done
		for i, hits := range b.hits {
			before := g.list.lines
			for _, h := range hits {
				g.list.add(fmt.Sprintf("%s:%d:%s", g.show(b.files[i]), h.line, h.text))
			}
			if g.list.lines > before {
				read := capability.Effect{Kind: capability.EffectRead, Target: disk.ToToken(b.files[i].Path())}
				g.quoted = append(g.quoted, tools.Effect{Effect: read})
			}
		}
		g.full.Store(g.list.cut)
	}
}
