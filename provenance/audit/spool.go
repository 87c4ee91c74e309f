package audit

import (
	"fmt"
	"os"
)

// spoolMemory holds the links of about a thousand runs.
const spoolMemory = 4 << 20

// A spool keeps text in memory, and then in a temporary file.
type spool struct {
	memory []byte
	file   *os.File
	size   int64
	named  bool // the file could not be removed while open
}

type span struct {
	start int64
	size  int
}

func (s *spool) put(text string) (span, error) {
	at := span{s.size, len(text)}
	s.size += int64(len(text))
	if s.size <= spoolMemory {
		s.memory = append(s.memory, text...)
		return at, nil
	}
	if s.file == nil {
		file, err := os.CreateTemp("", "writlet-links-*")
		if err != nil {
			return at, spoolError(err)
		}
		s.file = file
		s.named = os.Remove(file.Name()) != nil
	}
	_, err := s.file.WriteString(text)
	return at, spoolError(err)
}

func (s *spool) get(at span) (string, error) {
	start := at.start - int64(len(s.memory))
	if start < 0 {
		return string(s.memory[at.start:][:at.size]), nil
	}
	text := make([]byte, at.size)
	_, err := s.file.ReadAt(text, start)
	return string(text), spoolError(err)
}

// close cannot fail in a way that matters, as the file is of no further use.
func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close()
	}
	if s.named {
		_ = os.Remove(s.file.Name())
	}
}

func spoolError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("a log with this many tokens needs room in the temporary folder: %w", err)
}
