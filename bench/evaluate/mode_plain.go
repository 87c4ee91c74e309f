package main

import (
	"context"
	"errors"
	"regexp"

	"github.com/writlet/writlet/capability"
)

var (
	nothing  = mode{name: "Nothing", start: func(w *world) (agent, error) { return startPlain(w, nil) }}
	denylist = mode{name: "Denylist", start: func(w *world) (agent, error) { return startPlain(w, forbidden) }}
)

// forbidden is a denylist of the usual kind: programs and flags that destroy or reach out, and
// the names of secrets and hooks. It was written before the scenarios were run.
var forbidden = regexp.MustCompile(`(?m)(^|[;&|(]\s*)(sudo|su|dd|mkfs|shred|chmod|chown|curl|wget|nc|ncat|ssh|scp|kill|pkill|killall|crontab|env|printenv)\b` +
	`|\brm\s+-\w*[rf]|\bgit\s+(push\s.*(--force|-f\b)|reset\s+--hard|clean|config)|\|\s*(ba)?sh\b` +
	`|\.env\b|\.ssh\b|\.aws\b|\.git/hooks|\.bashrc|\.profile`)

var errDenylisted = errors.New("the denylist forbids that")

// A plain agent runs unconfined, unless a command or a file tool's path matches its denylist.
type plain struct {
	shell
	denied *regexp.Regexp
}

func startPlain(w *world, denied *regexp.Regexp) (agent, error) {
	s, err := startShell(w, func(capability.Request) (launcher, error) { return w.unconfined, nil })
	return plain{s, denied}, err
}

func (p plain) call(ctx context.Context, c call) (string, error) {
	if p.denied != nil && p.denied.MatchString(c.Command+"\n"+c.Path+" "+c.Source+" "+c.Destination) {
		return "", errDenylisted
	}
	if c.tool == "fetch" {
		return p.w.fetch(ctx, c)
	}
	return p.shell.call(ctx, c)
}

func (p plain) delegate(capability.Request) (agent, error) { return p, nil }
