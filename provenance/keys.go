package provenance

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/mod/sumdb/note"
)

// The files in Config.KeyDir.
const (
	signerFile   = "log.key"
	verifierFile = "log.pub"
	hmacFile     = "log.hmac"
)

// ErrNoKey is returned by a check that was given no key to trust.
var ErrNoKey = errors.New("no trusted key was given, so nothing was verified: pass the log's public key, from " +
	verifierFile + " in its owner's key folder")

type keys struct {
	signer   note.Signer
	verifier note.Verifier
	public   string
	hmac     []byte
}

// PublicKey returns the key that verifies the log whose Config.KeyDir is
// keyDir. It reads no secret and creates nothing.
func PublicKey(keyDir string) (string, error) {
	data, err := os.ReadFile(filepath.Join(keyDir, verifierFile))
	if err != nil {
		return "", fmt.Errorf("read the log's public key: %w", err)
	}
	return strings.TrimSpace(string(data)), nil
}

// CheckKeys reports whether [Open] could use the keys that are in keyDir. It creates nothing.
func CheckKeys(keyDir string) error {
	_, err := readKeys(keyDir, func(dir, name string, generate func() (string, error)) (string, error) {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			return generate()
		}
		return strings.TrimSpace(string(data)), err
	})
	return err
}

func parsePublicKey(key string) (note.Verifier, error) {
	key = strings.TrimSpace(key)
	if key == "" {
		return nil, ErrNoKey
	}
	verifier, err := note.NewVerifier(key)
	if err != nil {
		return nil, fmt.Errorf("the log's public key is not of the form NAME+HASH+KEY, as in %s: %w", verifierFile, err)
	}
	return verifier, nil
}

func loadKeys(dir string) (*keys, error) { return readKeys(dir, loadOrCreate) }

func readKeys(dir string, load func(dir, name string, generate func() (string, error)) (string, error)) (*keys, error) {
	secret, err := load(dir, signerFile, func() (string, error) {
		secret, _, err := note.GenerateKey(rand.Reader, "writlet-log/"+randomName())
		return secret, err
	})
	if err != nil {
		return nil, err
	}
	k, err := parseSigner(secret)
	if err != nil {
		return nil, damagedKey(dir, signerFile)
	}
	public, err := load(dir, verifierFile, func() (string, error) { return k.public, nil })
	if err != nil {
		return nil, err
	}
	if public != k.public {
		return nil, fmt.Errorf("%s does not match %s: restore both from a backup",
			filepath.Join(dir, verifierFile), signerFile)
	}
	text, err := load(dir, hmacFile, func() (string, error) { return randomHex(32), nil })
	if err != nil {
		return nil, err
	}
	if k.hmac, err = hex.DecodeString(text); err != nil || len(k.hmac) != 32 {
		return nil, damagedKey(dir, hmacFile)
	}
	return k, nil
}

func damagedKey(dir, name string) error {
	return fmt.Errorf("%s does not hold a key: restore it from a backup", filepath.Join(dir, name))
}

// parseSigner reads PRIVATE+KEY+NAME+HASH+KEY and derives its public half.
func parseSigner(secret string) (k *keys, err error) {
	k = new(keys)
	if k.signer, err = note.NewSigner(secret); err != nil {
		return nil, err
	}
	typed, err := base64.StdEncoding.DecodeString(strings.SplitN(secret, "+", 5)[4])
	if err != nil || len(typed) != 1+ed25519.SeedSize {
		return nil, errors.New("not an Ed25519 key")
	}
	public := ed25519.NewKeyFromSeed(typed[1:]).Public().(ed25519.PublicKey)
	if k.public, err = note.NewEd25519VerifierKey(k.signer.Name(), public); err != nil {
		return nil, err
	}
	k.verifier, err = note.NewVerifier(k.public)
	return k, err
}

func loadOrCreate(dir, name string, generate func() (string, error)) (string, error) {
	path := filepath.Join(dir, name)
	data, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return strings.TrimSpace(string(data)), err
	}
	text, err := generate()
	if err != nil {
		return "", err
	}
	if err := createOnce(path, text+"\n"); err != nil {
		return "", err
	}
	data, err = os.ReadFile(path)
	return strings.TrimSpace(string(data)), err
}

// createOnce makes a file of mode 0600 appear whole. A hard link fails if the name
// is taken, so of several processes one wins and all read the same key.
func createOnce(path, text string) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name()) //nolint:errcheck // a leftover is as private as the key
	_, err = f.WriteString(text)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Link(f.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(filepath.Dir(path))
}

func randomName() string { return randomHex(8) }

func randomHex(size int) string {
	b := make([]byte, size)
	_, _ = rand.Read(b) // never fails
	return hex.EncodeToString(b)
}
