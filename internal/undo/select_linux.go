package undo

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A part is the changes of a call from a place in its journal on.
type part struct {
	*journal
	start int
}

// calls returns the header of every call, and an error for those that it cannot read.
func (s *Store) calls() (calls []*journal, unreadable error) {
	names, unreadable := s.sealedNames()
	later := map[string][]string{}
	for _, link := range s.laterLinks() {
		later[link.other] = append(later[link.other], link.path)
	}
	add := func(dir string, sealed int64) {
		if j, err := readHeader(dir); err == nil {
			j.listed, j.later = sealed, later
			calls = append(calls, j)
		} else if !errors.Is(err, errEmpty) {
			unreadable = errors.Join(unreadable, err)
		}
	}
	for _, name := range names {
		add(s.path(sealedFolder, name.String()), name.time)
	}
	for _, dir := range s.unsealed() {
		add(dir, 0)
	}
	return calls, unreadable
}

// endedBefore reports whether a call was sealed before a time, without loading it.
func (j *journal) endedBefore(t int64) bool { return j.listed != 0 && j.listed < t }

// group returns the id of the tool call that this is part of.
func (j *journal) group() string { return cmp.Or(j.PartOf, j.ID) }

func (sel Selection) isNewest() bool { return sel.ID == "" && sel.Token == "" && sel.Since.IsZero() }

// matching returns the parts that a selection names, oldest first. The zero Selection names all
// of the workspace's.
func (sel Selection) matching(calls []*journal, workspace string) (parts []part, err error) {
	group, err := complete(sel.ID, "call", calls, func(j *journal) (ids []string) {
		if strings.HasPrefix(j.ID, sel.ID) || strings.HasPrefix(j.group(), sel.ID) {
			ids = []string{j.group()}
		}
		return ids
	})
	if err != nil {
		return nil, err
	}
	task, err := sel.task(calls)
	if err != nil {
		return nil, err
	}
	since := sel.since()
	for _, j := range calls {
		switch {
		case group != "" && j.group() != group, task != "" && !slices.Contains(j.Tasks, task):
			continue
		case group == "" && task == "" && j.Workspace != workspace, j.endedBefore(since):
			continue
		}
		if loadErr := j.load(); loadErr != nil {
			err = errors.Join(err, loadErr)
			continue
		}
		first := slices.IndexFunc(j.events, func(e event) bool { return e.kind != kindSettled && e.time >= since })
		// A running call may so far have made only files that it removed again.
		if first >= 0 && (since != 0 || j.sealed != 0 || len(j.tree().changed()) > 0) {
			parts = append(parts, part{j, j.events[first].stretch})
		}
	}
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.lastChange(), b.lastChange()) })
	return parts, err
}

// task returns the first link of the task that has held sel.Token, or "" if that is not set.
func (sel Selection) task(calls []*journal) (string, error) {
	isMeant := func(link string) bool { return strings.HasPrefix(link, sel.Token) }
	return complete(sel.Token, "token", calls, func(j *journal) (ids []string) {
		for i, first := range slices.Concat(j.Tasks, j.Sharers) {
			wasUsed := i < len(j.Tokens) && isMeant(j.Tokens[i])
			if wasUsed || isMeant(first) || slices.ContainsFunc(j.later[first], isMeant) {
				ids = append(ids, first)
			}
		}
		return ids
	})
}

// since returns 0 for all time.
func (sel Selection) since() int64 {
	return max(0, int64(sel.Since.Sub(time.Unix(0, 0)))) // unlike UnixNano, it does not overflow
}

// complete returns the one id that the calls offer for a prefix, or "" for no prefix.
func complete(prefix, what string, calls []*journal, offer func(*journal) []string) (whole string, err error) {
	if prefix == "" {
		return "", nil
	}
	for _, j := range calls {
		for _, id := range offer(j) {
			if whole != "" && id != whole {
				return "", fmt.Errorf("the id of more than one %s begins with %.64q; give more of it", what, prefix)
			}
			whole = id
		}
	}
	if whole == "" {
		return "", fmt.Errorf("%w: no changes are kept for the %s %.64q", ErrNothing, what, prefix)
	}
	return whole, nil
}

// choose returns the parts that an undo is to take back, oldest first.
func (sel Selection) choose(calls []*journal, workspace string) ([]part, error) {
	parts, err := sel.matching(calls, workspace)
	switch {
	case err != nil:
		return nil, err
	case len(parts) == 0 && sel.isNewest():
		return nil, fmt.Errorf("%w in the workspace %q", ErrNothing, workspace)
	case len(parts) == 0:
		return nil, ErrNothing
	case sel.isNewest():
		newest := parts[len(parts)-1].group()
		parts = slices.DeleteFunc(parts, func(p part) bool { return p.group() != newest })
	}
	for _, p := range parts {
		// After a pause, the call's next change starts a stretch, which needs none of those before.
		isIdle := len(p.doubted) == 0 && time.Since(time.Unix(0, p.lastChange())) >= pause
		if p.running && (sel.Since.IsZero() || !isIdle) {
			return nil, fmt.Errorf("%w: %s; let it end, or undo by time while it is idle", ErrRunning, p.ID)
		}
	}
	return parts, nil
}

// wasPruned reports whether calls that an undo by token or by time would have taken are gone.
func (s *Store) wasPruned(sel Selection, calls []*journal, workspace string) bool {
	task, _ := sel.task(calls)                     // they were chosen by it
	dropped, _ := readRecords(s.path(droppedFile)) // it is absent until the first call goes
	return sel.ID == "" && !sel.isNewest() && slices.ContainsFunc(dropped, func(r record) bool {
		isMeant := r.other == task || task == "" && r.path == workspace
		return isMeant && r.time >= sel.since()
	})
}

// sharedNote names the calls that an undo by token leaves, since they have others' changes too.
func (sel Selection) sharedNote(calls []*journal) string {
	task, _ := sel.task(calls) // if that fails, so does the undo
	var ids []string
	for _, j := range calls {
		if sel.ID == "" && slices.Contains(j.Sharers, task) && !j.endedBefore(sel.since()) {
			ids = append(ids, j.ID)
		}
	}
	if ids == nil {
		return ""
	}
	return "what it applied together with other tasks stays; undo that by id: " + strings.Join(ids, ", ")
}
