package toolset

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"strings"
	"unicode/utf8"

	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/fstool"
)

type writeArgs struct {
	Path     filename `json:"path" jsonschema:"The file: relative to the workspace, or absolute."`
	Content  string   `json:"content" jsonschema:"All that the file is to hold."`
	Encoding string   `json:"encoding,omitempty" jsonschema:"The encoding to write, if not UTF-8 or that of its BOM."`
}

func (s *set) writeFileTool() *tools.Tool {
	return define(s, builtin.WriteFile,
		"Create a file, or replace all of its content. Missing folders are made. "+
			"To change part of a file, use edit_file. A file keeps its line ends and BOM. "+
			"It fails if the file has changed since you read it.",
		s.writeFile, func(ctx context.Context, in writeArgs) error {
			return s.checkFile(ctx, fileop.Write, in.Path)
		}, tools.Bulky("content"))
}

func (s *set) writeFile(ctx context.Context, in writeArgs) (string, error) {
	asked, err := encodingNamed(in.Encoding)
	if err != nil {
		return "", err
	}
	key := s.fileKey(ctx, in.Path)
	unlock, err := seen.lock(ctx, key)
	if err != nil {
		return "", err
	}
	defer unlock()

	// A write that will be denied must not first tell anything of the file.
	var old snapshot
	if plan, err := s.check(ctx, fileop.Op{Verb: fileop.Write, Name: string(in.Path), All: true}); err == nil {
		if old, err = s.unchanged(ctx, plan.At); err != nil {
			return "", fmt.Errorf("%s: %w", in.Path, err)
		}
	}
	data, err := conform(in.Content, asked, old.data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", in.Path, err)
	}
	notes, err := s.save(ctx, in.Path, data, old.Expect)
	if err != nil {
		return "", plain(err, map[error]string{fstool.ErrChanged: "read it again"})
	}
	return fmt.Sprintf("Wrote %d bytes to %s.%s", len(data), in.Path, notes), nil
}

// save writes over old and nothing newer, and returns what to add to the result.
func (s *set) save(ctx context.Context, name filename, data []byte, old fstool.Expect) (notes string, err error) {
	losses, err := s.files.Replace(ctx, string(name), data, old)
	if err != nil {
		return "", err
	}
	t := s.locate(ctx, string(name))
	var info fs.FileInfo // stays nil if the file has gone already
	if t.Info != nil {
		info = t.Info
	}
	seen.set(keyOf(ctx, t.Path), versionOf(info, sumOf(data), len(data) <= maxEdit))
	if len(losses) > 0 {
		notes = "\n[The file is replaced by a new one: " + strings.Join(losses, "; ") + ".]"
	}
	return notes, nil
}

// conform gives content what read_file hides of the file that it replaces: the
// encoding, the BOM and the line ends.
func conform(content string, asked textEncoding, old []byte) ([]byte, error) {
	was := asked.orMarked(old)
	text, err := was.decode(old)
	if err != nil {
		return nil, err
	}
	if isBinary(text) {
		return asked.encode([]byte(content))
	}
	if !was.isDeclared() && !isASCII(content) && !utf8.Valid(head(text, maxEdit-utf8.UTFMax)) {
		return nil, fmt.Errorf("%w, or UTF-8 to convert it", errUndeclared)
	}
	// An argument converts the file, unless it names what the BOM does.
	to := was
	if !strings.HasPrefix(strings.ToUpper(was.name), strings.ToUpper(asked.name)) {
		to = asked
	}
	if to.bom != "" {
		content = strings.TrimPrefix(content, bom)
	}
	return to.encode(withLineEnds(content, text))
}

// withLineEnds ends each line of content as old ends that line, or else most lines.
// Content that has a CRLF of its own is taken as it is.
func withLineEnds(content string, old []byte) []byte {
	withCR, all := bytes.Count(old, crlf), bytes.Count(old, []byte("\n"))
	if withCR == 0 || strings.Contains(content, "\r\n") {
		return []byte(content)
	}
	hadCR := map[string][]bool{} // for each time that a line comes
	if withCR < all {
		for line := range strings.Lines(string(old)) {
			if text, ended := strings.CutSuffix(line, "\n"); ended {
				text, hasCR := strings.CutSuffix(text, "\r")
				hadCR[text] = append(hadCR[text], hasCR)
			}
		}
	}
	var out []byte
	for line := range strings.Lines(content) {
		text, ended := strings.CutSuffix(line, "\n")
		out = append(out, text...)
		if !ended {
			break
		}
		hasCR := 2*withCR >= all
		if known := hadCR[text]; len(known) > 0 {
			hasCR, hadCR[text] = known[0], known[1:]
		}
		if hasCR {
			out = append(out, '\r')
		}
		out = append(out, '\n')
	}
	return out
}
