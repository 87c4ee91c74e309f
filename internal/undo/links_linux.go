package undo

import "os"

// maxLinks bounds the list of later links, which has the newest.
const maxLinks = 5000

// NoteLink lets a task, which began with the link first, be found by a later one under which it
// may change nothing.
func (s *Store) NoteLink(first, later string) error {
	if s == nil {
		return nil
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	return s.locked(func() error {
		links := append(s.laterLinks(), record{kind: kindLater, path: later, other: first})
		return replaceFile(s.path(linksFile), encode([]byte(firstLine), links[max(0, len(links)-maxLinks):]))
	})
}

func (s *Store) laterLinks() []record {
	links, _ := readRecords(s.path(linksFile)) // if it is absent or damaged, it starts afresh
	return links
}
