package exectool

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/writlet/writlet/internal/redact"
	"github.com/writlet/writlet/tools"
)

// mostInputShown is more than a question has room for.
const mostInputShown = 1 << 20

// describeInput has an approval of a command show its input, which may be a whole script, and hold only for that.
func describeInput(action *tools.Action, input io.Reader) {
	if input == nil || isDevice(input) {
		return
	}
	content, command := unread(input), action.State
	action.StateIsSecret = action.StateIsSecret || content != nil
	action.State = func() (string, error) {
		state, err := command()
		if err != nil || content == nil {
			return state + " streamed", err
		}
		h := sha256.New()
		_, err = io.Copy(h, io.NewSectionReader(content, 0, content.Size()))
		return fmt.Sprintf("%s %x", state, h.Sum(nil)), err
	}
	action.Details = func(isStored bool) []string {
		switch {
		case content == nil:
			return []string{"input: IT IS STREAMED, AND MAY BE ANYTHING"}
		case isStored || content.Size() > mostInputShown:
			return []string{fmt.Sprintf("input: %d bytes, withheld", content.Size())}
		}
		text, _ := io.ReadAll(io.NewSectionReader(content, 0, content.Size())) // it is in memory
		return []string{fmt.Sprintf("input of %d bytes: %s", len(text), redact.Text(string(text)))}
	}
}

// isDevice reports whether input is such as the user's own terminal, or /dev/null.
func isDevice(input io.Reader) bool {
	file, isFile := input.(*os.File)
	if !isFile {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice != 0
}

// unread returns what input has yet to give, without using it up, or nil if that is not in memory.
func unread(input io.Reader) *io.SectionReader {
	switch r := input.(type) {
	case *strings.Reader:
		return io.NewSectionReader(r, r.Size()-int64(r.Len()), int64(r.Len()))
	case *bytes.Reader:
		return io.NewSectionReader(r, r.Size()-int64(r.Len()), int64(r.Len()))
	case *bytes.Buffer:
		return unread(bytes.NewReader(r.Bytes()))
	}
	return nil
}
