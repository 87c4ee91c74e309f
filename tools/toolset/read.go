package toolset

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"syscall"

	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/internal/disk"
	"github.com/writlet/writlet/internal/fileop"
	"github.com/writlet/writlet/tools"
)

const (
	defaultLines = 2000
	maxLine      = 2000          // bytes shown of one line among others
	maxRead      = 2 * maxOutput // most source files fit in one call
)

type readArgs struct {
	Path     filename `json:"path" jsonschema:"The file: relative to the workspace, or absolute."`
	Offset   int      `json:"offset,omitempty" jsonschema:"The first line to show, counting from 1."`
	Limit    int      `json:"limit,omitempty" jsonschema:"The most lines to show. The default is 2000."`
	Encoding string   `json:"encoding,omitempty" jsonschema:"The file's encoding, if it is not UTF-8 and has no BOM."`
}

func (s *set) readFileTool() *tools.Tool {
	return define(s, builtin.ReadFile,
		"Read a text file, or look at a PNG or JPEG image. "+
			"Each line is shown after its number and a tab, which are not part of the file. "+
			"If the output is cut, its last line says how to go on.",
		s.readFile, func(ctx context.Context, in readArgs) error {
			if file := s.openTmp(ctx, in.Path); file != nil {
				return file.Close()
			}
			return s.checkFile(ctx, fileop.Read, in.Path)
		}, tools.ReadOnly())
}

// A fileContent is written as a plain string unless it has an image.
type fileContent tools.Content

func (c fileContent) MarshalJSON() ([]byte, error) {
	if c.Images == nil {
		return json.Marshal(c.Text)
	}
	return json.Marshal(tools.Content(c))
}

func (s *set) readFile(ctx context.Context, in readArgs) (fileContent, error) {
	if in.Offset < 0 || in.Limit < 0 {
		return fileContent{}, errors.New("offset and limit cannot be negative")
	}
	asked, err := encodingNamed(in.Encoding)
	if err != nil {
		return fileContent{}, err
	}
	if file := s.openTmp(ctx, in.Path); file != nil {
		content, _, err := readOpen(file, asked, in)
		return content, cmp.Or(err, s.guard.Note(ctx, "read_file.own", string(in.Path)))
	}
	key := s.fileKey(ctx, in.Path)
	file, err := s.files.Open(ctx, string(in.Path))
	if errors.Is(err, fs.ErrNotExist) {
		seen.set(key, version{absent: true})
	}
	if err != nil {
		return fileContent{}, plain(err, map[error]string{syscall.EISDIR: "use list_dir"})
	}
	content, v, err := readOpen(file, asked, in)
	if err == nil {
		seen.set(key, v)
	}
	return content, err
}

// openTmp returns the file that the task's commands have at name in their private /tmp, or nil.
func (s *set) openTmp(ctx context.Context, name filename) fs.File {
	file, err := s.runner.OpenTmp(ctx, disk.From(s.guard.WorkspaceOf(ctx), string(name)))
	if err != nil {
		return nil
	}
	return file
}

// readOpen closes file, and returns which version of it was shown.
func readOpen(file fs.File, asked textEncoding, in readArgs) (_ fileContent, _ version, err error) {
	defer func() { err = cmp.Or(err, file.Close()) }()
	info, err := file.Stat()
	if err != nil {
		return fileContent{}, version{}, err
	}
	sum := newSum()
	raw := bufio.NewReaderSize(io.TeeReader(file, sum), int(min(max(info.Size(), sniffed), 256<<10)))
	content, err := show(raw, info.Size(), asked, in)
	whole := false
	if err == nil && info.Size() <= maxEdit {
		if _, err = io.CopyN(io.Discard, raw, maxEdit+1); errors.Is(err, io.EOF) {
			whole, err = true, nil
		}
	}
	return fileContent(content), versionOf(info, sum.Sum64(), whole), err
}

// show returns the lines that were asked for or an image, or says that the file is binary.
func show(raw *bufio.Reader, size int64, asked textEncoding, in readArgs) (tools.Content, error) {
	start, err := raw.Peek(sniffed)
	if err != nil && !errors.Is(err, io.EOF) {
		return tools.Content{}, err
	}
	enc := asked.orMarked(start)
	decoded, err := enc.decode(start)
	if err != nil {
		return tools.Content{}, err
	}
	if isBinary(decoded) {
		mediaType := http.DetectContentType(start)
		if _, isImage := imageFormats[mediaType]; isImage {
			return showImage(raw, in.Path, mediaType, size)
		}
		about := fmt.Sprintf("[%s is a binary file (%s) of %d bytes.]", in.Path, mediaType, size)
		return tools.Content{Text: about}, nil
	}
	_, _ = raw.Discard(len(enc.bom)) // it is in the buffer
	text, err := page(bufio.NewReader(enc.reader(raw)), max(in.Offset, 1), cmp.Or(in.Limit, defaultLines))
	if enc.hasStrays([]byte(text)) {
		// The note comes first, since the last line says how to go on.
		text = fmt.Sprintf(strayNote, enc) + decode([]byte(text))
	}
	return tools.Content{Text: text}, err
}

// page numbers up to limit lines, from line first. It leaves stray bytes as they are.
func page(r *bufio.Reader, first, limit int) (string, error) {
	keep := maxLine
	if limit == 1 {
		keep = maxRead
	}
	var b strings.Builder
	b.Grow(r.Buffered())
	var space []byte // for each line in turn
	for n := 1; ; n++ {
		if _, err := r.Peek(1); errors.Is(err, io.EOF) {
			return cmp.Or(b.String(), fmt.Sprintf("[The file has %d lines.]", n-1)), nil
		} else if err != nil {
			return "", err
		}
		if n-first >= limit || b.Len() >= maxRead {
			return fmt.Sprintf("%s[There is more. To go on, use offset %d.]\n", b.String(), n), nil
		}
		if n < first {
			if _, _, err := readLine(r, nil, 0); err != nil {
				return "", err
			}
			continue
		}
		line, more, err := readLine(r, space, keep)
		if err != nil {
			return "", err
		}
		space = line
		b.WriteString(strconv.Itoa(n))
		b.WriteByte('\t')
		b.Write(line)
		switch {
		case more > 0 && limit == 1:
			fmt.Fprintf(&b, " [%d more bytes in this line; search it with grep]", more)
		case more > 0:
			fmt.Fprintf(&b, " [%d more bytes in this line; read it alone, with limit 1]", more)
		}
		b.WriteByte('\n')
	}
}

// readLine returns the start of a line, less its line end, and the size of the rest.
// It overwrites space.
func readLine(r *bufio.Reader, space []byte, keep int) (line []byte, more int64, err error) {
	line = space[:0]
	var size int64
	for isPrefix := true; isPrefix; {
		var piece []byte
		if piece, isPrefix, err = r.ReadLine(); err != nil && !errors.Is(err, io.EOF) {
			return nil, 0, err
		}
		if size += int64(len(piece)); keep > 0 {
			line = append(line, piece[:min(len(piece), keep+1-len(line))]...)
		}
	}
	line = head(line, keep)
	return line, size - int64(len(line)), nil
}
