package toolset

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/fstool"
)

const maxListed = 1000

type listArgs struct {
	Path filename `json:"path,omitempty" jsonschema:"The folder. The default is the workspace."`
}

func (s *set) listDirTool() *tools.Tool {
	return define(s, builtin.ListDir,
		"List one folder. Folders end in a slash. What git ignores is named apart, at the end.",
		s.listDir, func(ctx context.Context, in listArgs) error { return s.checkSearch(ctx, in.Path) },
		tools.ReadOnly())
}

func (s *set) listDir(ctx context.Context, in listArgs) (string, error) {
	const remedy = "Use glob to narrow it."
	list := listing{most: maxListed}
	if starts := s.starts(ctx, in.Path); starts[0] != in.Path.orWorkspace() {
		list.add("[This folder is not granted. These paths in it are:]")
		for _, start := range starts {
			list.add(entryName(relativeTo(s.guard.WorkspaceOf(ctx), start), s.locate(ctx, start).IsDir()))
		}
		return list.result("", remedy), nil
	}
	entries, err := s.files.ReadDir(ctx, in.Path.orWorkspace())
	if err != nil {
		return "", plain(err, map[error]string{syscall.ENOTDIR: "use read_file"})
	}
	folder := s.locate(ctx, in.Path.orWorkspace()).Path
	ignore := s.ignoresIn(ctx, folder)
	var ignored []string
	for _, e := range entries {
		switch name := entryName(e.Name(), e.IsDir()); {
		case ignore.ignores(disk.ToToken(filepath.Join(folder, e.Name())), e.IsDir()):
			ignored = append(ignored, name)
		case e.Type()&fs.ModeSymlink != 0:
			list.add(name + "\t(symlink)")
		default:
			list.add(name)
		}
	}
	if ignored != nil {
		list.add("[Ignored by git: " + some(ignored, 20) + "]")
	}
	if list.lines == 0 {
		return "[The folder is empty.]\n" + s.deniedNote(ctx, folder), nil
	}
	return list.result("", remedy), nil
}

func entryName(name string, isDir bool) string {
	if isDir {
		name += "/"
	}
	return shown(name)
}

// some joins the first few of a list.
func some(items []string, most int) string {
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}

type globArgs struct {
	Pattern string   `json:"pattern" jsonschema:"A glob from path, such as src/**/*.{ts,tsx} or *.go."`
	Path    filename `json:"path,omitempty" jsonschema:"The folder to search. The default is the workspace."`
}

func (s *set) globTool() *tools.Tool {
	return define(s, builtin.Glob,
		"Find files by name, in order. A pattern with no slash matches at any depth. "+
			"What git ignores is left out, unless path names it.",
		s.glob, func(ctx context.Context, in globArgs) error { return s.checkSearch(ctx, in.Path) }, tools.ReadOnly())
}

func (s *set) glob(ctx context.Context, in globArgs) (string, error) {
	if in.Pattern == "" {
		return "", errors.New("the pattern is empty; * matches every file")
	}
	search, err := s.newSearch(ctx, in.Path, in.Pattern)
	if err != nil {
		return "", err
	}
	list := listing{most: maxListed}
	search.each = func(files iter.Seq[fstool.Entry]) bool {
		files(func(f fstool.Entry) bool { return list.add(search.show(f)) })
		return !list.cut
	}
	if err := search.run(ctx, in.Path); err != nil {
		return "", err
	}
	text := list.result("[No files match.]", "Narrow the pattern or the path.")
	if list.lines == 0 {
		text += howRead("The pattern", in.Pattern)
	}
	return text + search.footnote(ctx, list.lines > 0), nil
}
