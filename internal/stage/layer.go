package stage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/filemeta"
)

// A Layer is a view of a stage, for one command at a time: the folders of its overlays.
type Layer struct {
	of      *Layers
	stage   *Stage
	stageID string // which changes when the stage is applied or discarded
	dir     string
	// seen is the stage as the command has it, and shown the part that it may read.
	seen     table
	shown    []*entry            // in order
	made     map[string]Kind     // the lower layer's folders, and its empty files
	mirrored map[string]likeness // what each of those folders was made from
	began    int64               // a ctime
	existed  []string            // the files that the command found and changed, in order
	overlays []Overlay
	losses   []loss
	unlock   func()
}

// An Overlay is what to mount on one folder of the host.
type Overlay struct {
	Folder string
	// Lower lies between the host's folder and Upper.
	Lower, Upper, Work string
}

// Lower returns where the layer has name, if that is staged or was made.
func (l *Layer) Lower(name string) string { return path.Join(l.dir, "lower", name) }

// own returns the folder for what lasts only as long as one command.
func (l *Layer) own() string { return l.dir + "/command" }

func (l *Layer) show(e *entry) error {
	switch {
	case e.After.Kind == Folder:
		return l.MakeFolder(e.path())
	case e.After.Kind == Absent && !l.seen.showsHost(path.Dir(e.path())):
		return nil // it went with its folder
	}
	if err := l.MakeFolder(path.Dir(e.path())); err != nil {
		return err
	}
	if e.After.Kind == Absent {
		return makeWhiteout(l.Lower(e.path()))
	}
	return os.Link(l.stage.object(e), l.Lower(e.path())) // an overlay never writes to a lower file
}

// MakeFolder has the overlays show a folder at name, unless something else is in
// the way. It counts as a change only if the command puts something there.
func (l *Layer) MakeFolder(name string) error {
	if name == "/" || l.made[name] == Folder {
		return nil
	}
	if err := l.MakeFolder(path.Dir(name)); err != nil {
		return err
	}
	n, err := l.seen.outline(name)
	if err != nil {
		return err
	}
	if n.Kind == Absent {
		_ = os.Remove(l.Lower(name)) // a whiteout, if anything
	} else if n.Kind != Folder {
		return fmt.Errorf("%q is not a folder", name)
	}
	like, err := l.likenessOf(name)
	if err == nil {
		err = like.create(l.Lower(name))
	}
	if err != nil {
		return err
	}
	l.made[name], l.mirrored[name] = Folder, like
	if like.merges {
		return nil
	}
	return makeOpaque(l.Lower(name))
}

// A likeness is what a layer's folder copies from the staged tree's, which it will
// hide, so that what a command makes there inherits the same.
type likeness struct {
	kind   Kind // Absent if it is there only to be mounted, or to lead to a change
	merges bool // with the host's
	mode   fs.FileMode
	meta   filemeta.Meta
}

func (l *Layer) likenessOf(name string) (likeness, error) {
	n, err := l.seen.outline(name)
	if err != nil {
		return likeness{}, err
	}
	like := likeness{kind: n.Kind, merges: n.Kind == Folder && l.seen.showsHost(name), mode: n.Mode}
	if n.Kind == Folder {
		like.meta, err = l.seen.meta(name)
	} else {
		like.meta, like.mode, err = l.seen.inherited(name, 0o777, Folder)
	}
	like.meta = like.meta.Settable()
	return like, err
}

func (k likeness) create(dir string) error {
	return createFolder(dir, func(f *os.File) error {
		_, err := k.meta.Give(f, k.mode|0o700)
		return err
	})
}

// MakeFile has the overlays show an empty file at name, where nothing is, so that
// it can be mounted. It counts as a change only if the command writes to it.
func (l *Layer) MakeFile(name string) error {
	if err := l.MakeFolder(path.Dir(name)); err != nil {
		return err
	}
	_ = os.Remove(l.Lower(name)) // a whiteout, if anything
	m, mode, err := l.seen.inherited(name, 0o666, File)
	if err != nil {
		return err
	}
	err = createFile(l.Lower(name), func(f *os.File) error {
		if _, err := m.Give(f, mode); err != nil {
			return err
		}
		return setModified(f, time.Unix(0, 0)) // or make would take it to be up to date
	})
	if err == nil {
		l.made[name] = File
	}
	return err
}

// CanCover reports whether an overlay can take the changes to name.
func (l *Layer) CanCover(name string) bool { return !disk.Within(l.hostFolder(name), l.dir) }

// Kind returns what the command will find at name, and whether that is the
// host's own or else at [Layer.Lower].
func (l *Layer) Kind(name string) (kind Kind, isHosts bool) {
	n, _ := l.seen.outline(name) // what cannot be looked at cannot be mounted
	if n.Kind == Absent && l.made[name] != Absent {
		return l.made[name], false
	}
	return n.Kind, l.seen.showsHost(name)
}

// Overlays returns the fewest that take every change beneath the writable paths,
// and show the stage's changes beneath the readable ones.
func (l *Layer) Overlays(writable, readable []string) ([]Overlay, error) {
	var folders []string
	for _, name := range writable {
		folders = append(folders, l.hostFolder(name))
	}
	for _, root := range readable {
		first, end := l.shownWithin(root)
		if first == end {
			continue
		}
		common := l.shown[first].path()
		for !disk.Within(common, l.shown[end-1].path()) {
			common = path.Dir(common)
		}
		folders = append(folders, l.hostFolder(common))
	}
	slices.SortFunc(folders, byPath)
	for _, folder := range folders {
		if last := len(l.overlays) - 1; last < 0 || !disk.Within(l.overlays[last].Folder, folder) {
			if err := l.addOverlay(folder); err != nil {
				return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
			}
		}
	}
	return l.overlays, nil
}

// hostFolder returns the nearest folder at or above name that the host has and
// the stage keeps.
func (l *Layer) hostFolder(name string) string {
	for ; name != "/"; name = path.Dir(name) {
		if info, _ := lstat(name); info != nil && info.IsDir() && l.seen.showsHost(name) {
			break
		}
	}
	return name
}

func (l *Layer) addOverlay(folder string) error {
	if disk.Within(folder, l.dir) {
		return fmt.Errorf("the stages are kept inside %s, which an overlay would have to cover; "+
			"set WRITLET_HOME to a folder outside it", folder)
	}
	number := strconv.Itoa(len(l.overlays))
	o := Overlay{
		Folder: folder, Lower: l.Lower(folder),
		Upper: l.own() + "/upper" + number, Work: l.own() + "/work" + number,
	}
	l.overlays = append(l.overlays, o)
	like, err := l.likenessOf(folder)
	if err != nil {
		return err
	}
	return errors.Join(l.MakeFolder(folder), os.Mkdir(o.Work, 0o700), like.create(o.Upper))
}

// Unseen returns a changed path that the command may not read, or "" if it will
// see the whole stage. A folder on the way to what it may read is seen.
func (l *Layer) Unseen() string {
	shown := l.shown
	for _, e := range l.seen.sorted() {
		if len(shown) > 0 && shown[0] == e {
			shown = shown[1:]
		} else if len(shown) == 0 || e.After.Kind != Folder || !strings.HasPrefix(shown[0].path(), e.path()+"/") {
			return e.path()
		}
	}
	return ""
}

// shownWithin returns the part of l.shown that is at or beneath name.
func (l *Layer) shownWithin(name string) (first, end int) {
	first, _ = slices.BinarySearchFunc(l.shown, name, func(e *entry, name string) int { return byPath(e.path(), name) })
	rest := l.shown[first:]
	return first, first + sort.Search(len(rest), func(i int) bool { return !disk.Within(name, rest[i].path()) })
}
