package provenance

import (
	"bytes"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// A disk puts faults behind a log's segments, and keeps a copy of the bytes
// that would outlast a power cut.
type disk struct {
	mu       sync.Mutex
	room     int // bytes left
	failSync bool
	onSync   func()
	syncs    int
	durable  map[string][]byte
}

func (f *fixture) disk() *disk {
	d := &disk{room: 1 << 30, durable: map[string][]byte{}}
	f.wrap = func(inner file) file { return &diskFile{file: inner, disk: d} }
	return d
}

func (d *disk) set(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

type diskFile struct {
	file
	*disk
	dirty []func([]byte) []byte
}

func (f *diskFile) WriteAt(p []byte, offset int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	fits := bytes.Clone(p[:min(len(p), f.room)])
	f.room -= len(fits)
	f.dirty = append(f.dirty, func(b []byte) []byte {
		b = append(b, make([]byte, max(0, int(offset)+len(fits)-len(b)))...)
		copy(b[offset:], fits)
		return b
	})
	n, err := f.file.WriteAt(fits, offset)
	if err == nil && n < len(p) {
		err = syscall.ENOSPC
	}
	return n, err
}

// Sync forgets the writes that it fails to make durable, as Linux does.
func (f *diskFile) Sync() error {
	f.mu.Lock()
	dirty, fail, hook := f.dirty, f.failSync, f.onSync
	f.dirty = nil
	f.syncs++
	f.mu.Unlock()
	if hook != nil {
		hook()
	}
	info, err := f.Stat()
	if fail || err != nil {
		return syscall.EIO
	}
	f.set(func() {
		for _, write := range dirty {
			f.durable[info.Name()] = write(f.durable[info.Name()])
		}
	})
	return nil
}

// afterPowerCut returns a copy of the log with only what d made durable.
func (f *fixture) afterPowerCut(d *disk) *fixture {
	after := newFixture(f.TB)
	after.keyDir = f.keyDir
	f.ok(os.Mkdir(after.dir, 0o700))
	d.set(func() {
		for name, data := range d.durable {
			f.store(filepath.Join(after.dir, name), data)
		}
	})
	return after
}
