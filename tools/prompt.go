package tools

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/writlet/writlet/internal/printable"
)

// mostShown is already far more than a person will read.
const mostShown = 16 << 10

// String describes the call in a few lines, with all that a terminal would act
// on or hide escaped. It says so when it leaves out part of long arguments.
func (q Question) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s needs approval\n  token: %.12s", printable.Text(q.Name), printable.Text(q.Token))
	if q.Purpose != "" {
		fmt.Fprintf(&b, " %.200q", q.Purpose)
	}
	if !q.For.IsZero() {
		fmt.Fprintf(&b, "\n  for: %q", q.For.Subject)
		for _, name := range slices.Sorted(maps.Keys(q.For.Claims)) {
			fmt.Fprintf(&b, " %s=%q", printable.Text(name), q.For.Claims[name])
		}
	}
	if q.Reason != "" {
		fmt.Fprintf(&b, "\n  why: %s", printable.Text(q.Reason))
	}
	if len(q.Args) > 0 {
		fmt.Fprintf(&b, "\n  arguments: %s", printable.Text(string(q.Args[:min(len(q.Args), mostShown)])))
	}
	if hidden := len(q.Args) - mostShown; hidden > 0 {
		fmt.Fprintf(&b, "\n  %d MORE BYTES OF ARGUMENTS ARE NOT SHOWN", hidden)
	}
	for i, e := range q.Effects {
		if b.Len() > 2*mostShown {
			fmt.Fprintf(&b, "\n  %d MORE EFFECTS ARE NOT SHOWN", len(q.Effects)-i)
			break
		}
		what := printable.Text(e.Method) + " " + strconv.Quote(e.Target) + " " + printable.Text(e.Host)
		fmt.Fprintf(&b, "\n  %s: %s", printable.Text(e.Kind.String()), strings.TrimSpace(what))
	}
	room := mostShown
	hidden := 0
	for _, line := range q.Details {
		shown := line[:min(len(line), room)]
		if shown != "" {
			fmt.Fprintf(&b, "\n  %s", printable.Text(shown))
		}
		room -= len(shown)
		hidden += len(line) - len(shown)
	}
	if hidden > 0 {
		fmt.Fprintf(&b, "\n  %d MORE BYTES ARE NOT SHOWN", hidden)
	}
	return b.String()
}

// Prompt returns a function for [NewApprover] that asks on a terminal, one
// question at a time. Only "y" or "yes" approves. Give it the terminal itself,
// and not a stream that the agent or its commands can write to.
func Prompt(in io.Reader, out io.Writer) func(context.Context, Question) (bool, error) {
	p := &prompt{terminal: in, in: bufio.NewReader(in), out: out, turn: make(chan struct{}, 1)}
	return p.ask
}

type prompt struct {
	terminal io.Reader
	in       *bufio.Reader
	out      io.Writer
	turn     chan struct{}
	// pending is a read that outlived its question, since a read cannot be cancelled.
	pending chan answer
}

type answer struct {
	line string
	err  error
}

func (p *prompt) ask(ctx context.Context, q Question) (bool, error) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	select {
	case <-p.pending: // a late answer to an earlier question is not one to this
		p.pending = nil
	default:
	}
	p.dropTypeAhead()
	if _, err := fmt.Fprintf(p.out, "\n%v\nAllow this once? [y/N] ", q); err != nil {
		return false, err
	}
	if p.pending == nil {
		p.pending = make(chan answer, 1)
		go p.read(p.pending)
	}
	select {
	case a := <-p.pending:
		p.pending = nil
		word := strings.ToLower(strings.TrimSpace(a.line))
		return a.err == nil && (word == "y" || word == "yes"), a.err
	case <-ctx.Done():
		fmt.Fprintln(p.out, "withdrawn")
		return false, context.Cause(ctx)
	}
}

// dropTypeAhead keeps a doubled "y" from answering a question not yet seen.
func (p *prompt) dropTypeAhead() {
	if file, ok := p.terminal.(syscall.Conn); ok {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = flushInput(fd) }) // it fails on what is not a terminal
		}
	}
}

func (p *prompt) read(into chan<- answer) {
	line, err := p.in.ReadString('\n')
	into <- answer{line, err}
}
