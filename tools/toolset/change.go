package toolset

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/tools"
)

type moveArgs struct {
	Source      filename `json:"source" jsonschema:"The file or folder to move."`
	Destination filename `json:"destination" jsonschema:"Its whole new path, not the folder to put it in."`
}

func (s *set) moveFileTool() *tools.Tool {
	return define(s, builtin.MoveFile,
		"Move or rename a file or folder. Missing folders are made. It fails if the destination exists.",
		s.moveFile, s.checkMove)
}

func (s *set) moveFile(ctx context.Context, in moveArgs) (string, error) {
	source, destination := string(in.Source), string(in.Destination)
	from := keyOf(ctx, s.locateEntry(ctx, source).Path)
	err := s.files.Rename(ctx, source, destination)
	// By now the move is known to be allowed, so no folder is made for one that is not.
	if errors.Is(err, fs.ErrNotExist) && s.locateEntry(ctx, source).Info != nil {
		if err = s.files.MkdirAll(ctx, filepath.Dir(filepath.Clean(destination)), 0o777); err == nil {
			err = s.files.Rename(ctx, source, destination)
		}
	}
	if err != nil {
		return "", plain(err, map[error]string{
			syscall.EEXIST:  "choose another name, or delete that first",
			syscall.ENOTDIR: "give the whole new path, through folders only",
		})
	}
	seen.moved(from, keyOf(ctx, s.locateEntry(ctx, destination).Path))
	return fmt.Sprintf("Moved %s to %s.", in.Source, in.Destination), nil
}

func (s *set) checkMove(ctx context.Context, in moveArgs) error {
	_, err := s.check(ctx, fileop.Op{Verb: fileop.Rename, Name: string(in.Source), To: string(in.Destination)})
	return err
}

type deleteArgs struct {
	Path      filename `json:"path" jsonschema:"The file or folder to delete."`
	Recursive bool     `json:"recursive,omitempty" jsonschema:"Set it to delete a folder with all that it holds."`
}

func (s *set) deleteFileTool() *tools.Tool {
	return define(s, builtin.DeleteFile,
		"Delete a file, a symlink (not its target) or a folder. "+
			"If any part of a folder may not be deleted, nothing is. It fails if a file has changed since you read it.",
		s.deleteFile, s.checkDelete)
}

func (s *set) deleteFile(ctx context.Context, in deleteArgs) (string, error) {
	top := s.locateEntry(ctx, string(in.Path))
	key := keyOf(ctx, top.Path)
	unlock, err := seen.lock(ctx, key)
	if err != nil {
		return "", err
	}
	defer unlock()
	// A deletion that will be denied must not first tell anything of the files.
	if (in.Recursive || !top.IsDir()) && s.checkDelete(ctx, in) == nil {
		if err := s.unchangedBeneath(ctx, top); err != nil {
			return "", err
		}
	}
	remove := s.files.Remove
	if in.Recursive && top.Info != nil { // RemoveAll would pass over a mistyped name
		remove = s.files.RemoveAll
	}
	if err := remove(ctx, string(in.Path)); err != nil {
		return "", plain(err, map[error]string{syscall.ENOTEMPTY: "set recursive to delete all that it holds"})
	}
	seen.removed(key)
	return fmt.Sprintf("Deleted %s.", in.Path), nil
}

func (s *set) checkDelete(ctx context.Context, in deleteArgs) error {
	_, err := s.check(ctx, fileop.Op{Verb: fileop.Remove, Name: string(in.Path), All: in.Recursive})
	return err
}
