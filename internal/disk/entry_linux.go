package disk

import "path/filepath"

// An Entry is a name in an open folder. A system call that is given both reaches
// that folder, whatever has since become of the path to it.
type Entry struct {
	Dir  int // opened with O_PATH, or -1
	Name string
}

// Close closes the folder.
func (e Entry) Close() {
	if e.Dir >= 0 {
		release(e.Dir)
	}
}

func openEntry(path string) (Entry, error) {
	above, name := filepath.Split(path)
	if name == "" {
		name = "." // the root is in no folder
	}
	if len(above) > 1 {
		above = above[:len(above)-1]
	}
	dir, err := openFolder(above)
	if err != nil {
		return Entry{Dir: -1}, err
	}
	return Entry{dir, name}, nil
}

// Pinned is the host's files for a caller that makes its own system calls. After a
// walk through it, Take gives the place's entry, which is where its Info came from. For
// a name with no symlink that takes two system calls. The zero Pinned is ready.
type Pinned struct {
	Host
	entry Entry
	open  bool
}

// Lstat is like [Host.Lstat], and keeps the folder open until the next.
func (p *Pinned) Lstat(path string) (*Info, error) {
	p.Take().Close()
	entry, err := openEntry(path)
	if err != nil {
		return nil, err
	}
	p.entry, p.open = entry, true
	return statAt(entry.Dir, entry.Name)
}

// Take returns the entry of the last Lstat, which the caller must close. Its Dir
// is -1 if the folder could not be opened.
func (p *Pinned) Take() Entry {
	if !p.open {
		return Entry{Dir: -1}
	}
	p.open = false
	return p.entry
}
