package toolset

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/internal/fileop/guarded"
	"github.com/writlet/writlet/provenance"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/fstool"
)

// maxEdit bounds a file that is edited, before and after, since it is held whole.
const maxEdit = 16 << 20

var errTooLarge = fmt.Errorf("it is, or would be, larger than the %d MiB that can be edited", maxEdit>>20)

type editArgs struct {
	Path       filename `json:"path" jsonschema:"The file: relative to the workspace, or absolute."`
	OldString  string   `json:"old_string" jsonschema:"The exact text, with its indentation and no line numbers."`
	NewString  string   `json:"new_string" jsonschema:"The text to put in its place."`
	ReplaceAll bool     `json:"replace_all,omitempty" jsonschema:"Replace every match. Otherwise just one may match."`
	Encoding   string   `json:"encoding,omitempty" jsonschema:"The file's encoding, if it is not UTF-8 and has no BOM."`
}

func (s *set) editFileTool() *tools.Tool {
	return define(s, builtin.EditFile,
		"Replace exact text in a file. Give enough of the surrounding lines for old_string to match once. "+
			"The file keeps its line ends and encoding. It fails if the file has changed since you read it.",
		s.editFile, func(ctx context.Context, in editArgs) error {
			return s.checkFile(ctx, fileop.ReadWrite, in.Path)
		}, tools.Bulky("old_string", "new_string"))
}

func (s *set) editFile(ctx context.Context, in editArgs) (string, error) {
	switch in.OldString {
	case "":
		return "", errors.New("old_string is empty; to create a file, use write_file")
	case in.NewString:
		return "", errors.New("old_string and new_string are the same")
	}
	asked, err := encodingNamed(in.Encoding)
	if err != nil {
		return "", err
	}
	if err := s.refuseEdit(ctx, in.Path); err != nil {
		return "", err
	}
	key := s.fileKey(ctx, in.Path)
	unlock, err := seen.lock(ctx, key)
	if err != nil {
		return "", err
	}
	defer unlock()
	old, err := s.files.ReadFile(ctx, string(in.Path))
	if err != nil {
		return "", plain(err, map[error]string{fs.ErrNotExist: "to create a file, use write_file"})
	}
	// Whoever quotes a file knows that it is there.
	if err := seen.compare(key, versionOf(nil, sumOf(old), true)); err != nil && !errors.Is(err, errCreated) {
		return "", fmt.Errorf("%s: %w; read it again, then edit", in.Path, err)
	}
	edited, count, err := replace(old, asked, in.OldString, in.NewString, in.ReplaceAll)
	if err != nil {
		return "", fmt.Errorf("%s: %w", in.Path, err)
	}
	notes, err := s.save(ctx, in.Path, edited, fstool.Expect{Digest: provenance.Digest(old)})
	if err != nil {
		return "", plain(err, map[error]string{fstool.ErrChanged: "read it again, then edit"})
	}
	if count == 1 {
		return fmt.Sprintf("Edited %s.%s", in.Path, notes), nil
	}
	return fmt.Sprintf("Edited %s in %d places.%s", in.Path, count, notes), nil
}

// refuseEdit stops, before its read, an edit whose write would be denied: once
// something has been done, the call is charged. It also names the grant that
// covers both.
func (s *set) refuseEdit(ctx context.Context, name filename) error {
	plan, err := s.check(ctx, fileop.Op{Verb: fileop.Write, Name: string(name)})
	if err != nil {
		return s.guard.Refuse(ctx, tools.Action{Effects: guarded.Effects(plan.Effects...)}, err)
	}
	if plan.At.Info != nil && plan.At.Info.Size() > maxEdit {
		return fmt.Errorf("%s: %w", name, errTooLarge)
	}
	return nil
}
