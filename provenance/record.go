package provenance

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"time"

	"github.com/google/uuid"
)

// formatVersion is the "v" member of every record.
const formatVersion = 1

// maxRecordSize is the most bytes in one line of the log, less its newline.
// It is the largest entry that a C2SP tiled log can hold.
const maxRecordSize = 65535

// A Kind says what a record is about.
type Kind string

// The kinds of record. Callers write the first four, [Log.AppendLink] the
// fifth and the log itself the last.
const (
	KindCall      Kind = "call"      // a whole call that changed nothing: a read or a denial
	KindIntent    Kind = "intent"    // a call that is about to change something
	KindResult    Kind = "result"    // how the intent named by Cause ended
	KindNote      Kind = "note"      // an event: Tool names it, Reason and Args describe it
	KindLink      Kind = "link"      // one link of a token
	KindRecovered Kind = "recovered" // what a crash left behind

	kindMore Kind = "more" // continues the record before it; readers join them
)

// A Decision is the answer that a call got.
type Decision string

// The decisions.
const (
	Allowed Decision = "allowed"
	Denied  Decision = "denied"
)

// A State says where a record stood in the log when it was read. It is no
// evidence: only [Verify] checks signatures.
type State string

// The states. A record that an observer sees has none.
const (
	Sealed    State = "sealed"    // a checkpoint follows it
	Unsealed  State = "unsealed"  // no checkpoint follows it yet
	Recovered State = "recovered" // its writer died before sealing it, so nobody vouches for it
	Carried   State = "carried"   // it stands for archived records that later ones rest on
)

// A Record is one entry of the log.
//
// What looks like a credential in Args, Reason or Error is replaced. Otherwise
// its strings may hold any bytes and are read back the same, up to 4,096 bytes
// for Reason, Error, Purpose, Target and Changed and 256 for other names. A
// longer one is cut there and followed by its size and digest, so a string
// that is read back longer than its limit is always a cut one.
type Record struct {
	// The log fills these. ID is kept if the caller took one from [NewID].
	Version int       `json:"v"`
	Index   int64     `json:"index"` // its place in the tree, from 0
	ID      string    `json:"id,omitzero"`
	Time    time.Time `json:"time"`
	Salt    string    `json:"salt,omitzero"`   // keeps a proof's hashes from confirming a guess
	Writer  string    `json:"writer,omitzero"` // which open Log wrote it

	Kind  Kind   `json:"kind,omitzero"`
	Cause string `json:"cause,omitzero"` // the call that caused it; for a result, its intent
	Token string `json:"token,omitzero"` // the id of the token's last link

	// Subject and Claims are the token's: for whom it acts. Claims that would
	// not fit on the record's line are left out.
	Subject string            `json:"subject,omitzero"`
	Claims  map[string]string `json:"claims,omitempty"`

	Tool string          `json:"tool,omitzero"`
	Args json.RawMessage `json:"args,omitzero"` // need not be valid

	// Bulky names arguments to replace by digest and size, such as file
	// contents. Sensitive names arguments to replace by an HMAC. Names match
	// in any case. Neither list is written, and neither affects other fields:
	// keep such values out of Reason, Effects and Outcome.
	Bulky     []string `json:"-"`
	Sensitive []string `json:"-"`

	// Context is that of the call, for an observer such as a tracer. It is not
	// written, so it is nil in a record that is read.
	Context context.Context `json:"-"`

	// The log fills these with what it left out. Withheld maps the names of
	// arguments that are missing from Args, or are there with "[withheld]" in
	// place of a credential. WithheldArgs stands for all of Args, when they are
	// malformed or too many.
	Withheld     map[string]Withheld `json:"withheld,omitempty"`
	WithheldArgs *Withheld           `json:"withheld_args,omitzero"`

	Decision Decision `json:"decision,omitzero"`
	Code     string   `json:"code,omitzero"` // of a denial
	Reason   string   `json:"reason,omitzero"`
	Effects  []Effect `json:"effects,omitempty"`
	Outcome  *Outcome `json:"outcome,omitzero"`

	// Proof is a remote holder's JWS. The log puts WithheldProof in its place if
	// it is too large, or would repeat a withheld argument.
	Proof         string    `json:"proof,omitzero"`
	WithheldProof *Withheld `json:"withheld_proof,omitzero"`

	Link     *Link     `json:"link,omitzero"`     // on KindLink
	Recovery *Recovery `json:"recovery,omitzero"` // on KindRecovered

	// More counts the lines that continue this record and are not joined to
	// it. From [Read] it is zero unless a crash cut the record short.
	More int `json:"more,omitzero"`
	// State is set by [Read]. It is not stored.
	State State `json:"state,omitzero"`
}

// An Effect is something that a call did, or asked to do, to the world.
type Effect struct {
	Name    string `json:"name,omitzero"`   // fs.read, fs.write, fs.delete, exec, net, env or secret
	Target  string `json:"target,omitzero"` // a path, program, URL or name
	Dir     bool   `json:"dir,omitzero"`    // Target is a folder
	Facts   string `json:"facts,omitzero"`  // what made an exception yield, such as "made"
	Method  string `json:"method,omitzero"`
	Host    string `json:"host,omitzero"`
	Address string `json:"address,omitzero"` // what was dialled
	Size    int64  `json:"size,omitzero"`
	Digest  string `json:"digest,omitzero"` // of the content read, or the executable
	Before  string `json:"before,omitzero"` // digest of a file before it changed
	After   string `json:"after,omitzero"`
}

// An Outcome is how a call ended.
type Outcome struct {
	Error    string        `json:"error,omitzero"`
	Exit     *int          `json:"exit,omitzero"`
	Duration time.Duration `json:"duration_ns,omitzero"`
	Size     int64         `json:"size,omitzero"`     // of the output
	Digest   string        `json:"digest,omitzero"`   // of the output
	Changed  []string      `json:"changed,omitempty"` // files that changed while a command ran
	Refunded bool          `json:"refunded,omitzero"` // it had no effect, and what it was charged is given back
}

// A Withheld stands for a value that is not in the log. A JSON string is
// measured by its decoded bytes and any other value by its compact JSON.
type Withheld struct {
	// Digest is "sha256:" or, for a sensitive value, "hmac-sha256:", then hex.
	Digest string `json:"digest,omitzero"`
	// Size is zero for a sensitive value.
	Size int64 `json:"size,omitzero"`
}

// A Link is one signed step of a token.
type Link struct {
	ID      string          `json:"id,omitzero"`
	Parent  string          `json:"parent,omitzero"` // empty on a root
	Purpose string          `json:"purpose,omitzero"`
	Anchor  json.RawMessage `json:"anchor,omitzero"` // on a root, the trust anchor that accepted it
	JWS     string          `json:"jws,omitzero"`
}

// A Recovery describes the lines from index From up to the record that holds
// it. They were found with no checkpoint after them.
type Recovery struct {
	From int64 `json:"from"`
	// Live lists writers that were still running. Their records are sound.
	Live []string `json:"live,omitempty"`
	// Torn counts the lines that are not whole records.
	Torn int `json:"torn,omitzero"`
	// Lost, if not zero, is the size of a signed tree that the log no longer
	// held. No crash causes that, and [Verify] fails on it.
	Lost int64 `json:"lost,omitzero"`
}

// NewID returns an id for a record, for a caller that must name it as a Cause
// before writing it.
func NewID() string {
	return uuid.Must(uuid.NewV7()).String() // the system's random source cannot fail
}

// Digest returns the digest of data in the form that the log uses.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return "sha256:" + hex.EncodeToString(sum[:])
}
