package provenance

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/writlet/writlet/provenance/internal/tree"
)

const (
	// startFile says where a log begins once its oldest records are archived. It is
	// signed, so that nobody without the key can pass off a cut as an archive.
	startFile    = "start"
	startVersion = 1
	// maxStart has room for the links of some 400,000 tokens that are in use at once.
	maxStart = 1 << 30
)

// A position is the place just after a checkpoint's line. The zero one is the log's beginning.
type position struct {
	Size    int64       `json:"size"`
	Edge    []tlog.Hash `json:"edge"`
	Segment int64       `json:"segment"`
	Offset  int64       `json:"offset"`
	Line    int         `json:"line"`
}

func (p position) edge() tree.Edge {
	return tree.Edge{Size: p.Size, Hashes: append([]tlog.Hash(nil), p.Edge...)}
}

// A start is the content of startFile: a line with its version and signature, a line
// with its position, and a line for each carried record. The zero one is that of a whole log.
type start struct {
	position
	carried []Record

	signed string
	digest string // of all but the first line
}

type startHeader struct {
	Version int    `json:"version"`
	Signed  string `json:"signed"`
}

// startText differs from any checkpoint in its first line, so neither can stand for the other.
func startText(origin, digest string) string {
	return fmt.Sprintf("%s/start\n%d\n%s\n", origin, startVersion, digest)
}

func encodeStart(at position, carried []Record, signer note.Signer) ([]byte, error) {
	body := append(encode(&at), '\n')
	for _, r := range carried {
		r.State = ""
		line, err := r.MarshalJSON()
		if err != nil {
			return nil, err
		}
		body = append(append(body, line...), '\n')
	}
	signed, err := note.Sign(&note.Note{Text: startText(signer.Name(), Digest(body))}, signer)
	if err != nil {
		return nil, err
	}
	return append(append(encode(&startHeader{startVersion, string(signed)}), '\n'), body...), nil
}

func damagedStart() error {
	return damage(Location{File: startFile},
		"the file was changed, or is another log's, so nothing shows that the earlier records were archived")
}

// parseStart checks the form alone. See [start.check].
func parseStart(data []byte) (*start, error) {
	first, body, _ := bytes.Cut(data, []byte("\n"))
	var header startHeader
	err := json.Unmarshal(first, &header)
	if header.Version > startVersion {
		return nil, fmt.Errorf("its %s file is of version %d, and this program knows only version %d: upgrade Writlet",
			startFile, header.Version, startVersion)
	}
	if err != nil || header.Version != startVersion || !bytes.Equal(first, encode(&header)) {
		return nil, damagedStart()
	}
	s := &start{signed: header.Signed, digest: Digest(body)}
	at, records, _ := bytes.Cut(body, []byte("\n"))
	if json.Unmarshal(at, &s.position) != nil || !s.edge().Valid() ||
		s.Segment < 0 || s.Segment >= s.Size || s.Offset <= 0 || s.Line <= 0 {
		return nil, damagedStart()
	}
	for line := range bytes.Lines(records) {
		var r Record
		if r.UnmarshalJSON(line) != nil {
			return nil, damagedStart()
		}
		r.State = Carried
		s.carried = append(s.carried, r)
	}
	return s, nil
}

// check reports whether key signed s.
func (s *start) check(key note.Verifier) error {
	if s.Size == 0 {
		return nil
	}
	n, err := note.Open([]byte(s.signed), note.VerifierList(key))
	if err != nil || n.Text != startText(key.Name(), s.digest) || !canonical(s.signed) {
		return damagedStart()
	}
	return nil
}

// CountArchived returns how many records have been moved out of the log in dir. It checks no signature.
func CountArchived(dir string) (int64, error) {
	s, err := loadStart(dir, maxStart)
	if err != nil {
		return 0, err
	}
	return s.Size, nil
}

func loadStart(dir string, limit int64) (*start, error) {
	f, err := openRegular(filepath.Join(dir, startFile), os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return new(start), nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // nothing was written
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, damage(Location{File: startFile}, "the file is over the limit of %d bytes", limit)
	}
	return parseStart(data)
}
