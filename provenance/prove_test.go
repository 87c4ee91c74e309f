package provenance

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/merkle/testonly"
	"golang.org/x/mod/sumdb/note"
)

func TestOraclesAcceptCheckpointsAndProofs(t *testing.T) {
	f := newFixture(t)
	f.rollAt = 2000
	l := f.open()
	verifier, err := note.NewVerifier(l.PublicKey())
	f.ok(err)
	oracle := testonly.New(rfc6962.DefaultHasher)
	var ids []string
	for size := 1; size <= 18; size++ {
		ids = append(ids, f.id(l.Commit(call("t"))))
		leaves := f.leaves()
		oracle.AppendData(leaves[size-1])

		var last struct{ Checkpoint string }
		all := f.contents()
		f.ok(json.Unmarshal(all[bytes.LastIndex(all, []byte(sealPrefix)):], &last))
		opened, err := note.Open([]byte(last.Checkpoint), note.VerifierList(verifier))
		f.ok(err)
		if want := fmt.Sprintf("%s\n%d\n%s\n", verifier.Name(), size, base64.StdEncoding.EncodeToString(oracle.Hash())); opened.Text != want {
			t.Fatalf("signed %q, want %q", opened.Text, want)
		}

		for index, id := range ids {
			text, err := Prove(t.Context(), f.dir, l.PublicKey(), id)
			f.ok(err)
			start := fmt.Sprintf("c2sp.org/tlog-proof@v1\nextra %s\nindex %d\n", base64.StdEncoding.EncodeToString(leaves[index]), index)
			hashes, starts := strings.CutPrefix(string(text), start)
			hashes, ends := strings.CutSuffix(hashes, "\n"+last.Checkpoint)
			if !starts || !ends {
				t.Fatalf("not a proof of that record alone:\n%s", text)
			}
			var path [][]byte
			for h := range strings.Lines(hashes) {
				raw, err := base64.StdEncoding.DecodeString(h)
				f.ok(err)
				path = append(path, raw)
			}
			leaf := rfc6962.DefaultHasher.HashLeaf(leaves[index])
			f.ok(proof.VerifyInclusion(rfc6962.DefaultHasher, uint64(index), uint64(size), leaf, path, oracle.Hash()))
			if r, err := CheckProof(text, l.PublicKey()); err != nil || r.ID != id {
				t.Fatalf("checked %+v, %v", r, err)
			}
		}
	}
}

func TestNoChangedProofIsAccepted(t *testing.T) {
	f, spots := sample(t)
	key := f.key()
	text, err := Prove(t.Context(), f.dir, key, spots[1].ID)
	f.ok(err)
	for i := range text {
		changed := bytes.Clone(text)
		changed[i] ^= 4 // the two lower bits are spare at the end of a signature
		if _, err := CheckProof(changed, key); err == nil {
			t.Errorf("accepted a change to byte %d", i)
		}
		if _, err := CheckProof(text[:i], key); err == nil {
			t.Errorf("accepted the first %d bytes", i)
		}
	}
	other, _ := sample(t)
	_, err = CheckProof(text, other.key())
	wantError(t, err, "not signed by")
	if _, err := CheckProof(text, ""); !errors.Is(err, ErrNoKey) {
		t.Error(err)
	}
	cosigned := append(bytes.Clone(text), "— witness.example.com "+base64.StdEncoding.EncodeToString(make([]byte, 76))+"\n"...)
	_, err = CheckProof(cosigned, key)
	f.ok(err)
}

func TestProveRefuses(t *testing.T) {
	f := newFixture(t)
	l := f.openManual()
	_, err := LatestCheckpoint(f.dir, f.key())
	wantError(t, err, "no checkpoint")
	first := f.id(l.Commit(call("first")))
	f.id(l.Commit(call("second")))
	for id, part := range map[string]string{f.id(l.Append(call("t"))): "is unsealed", "absent": "no record"} {
		_, err := Prove(t.Context(), f.dir, f.key(), id)
		wantError(t, err, part)
	}
	f.ok(l.Close())
	f.store(f.segments()[0], bytes.Replace(f.contents(), []byte("second"), []byte("SECOND"), 1))
	_, err = Prove(t.Context(), f.dir, f.key(), first)
	wantError(t, err, "does not match")
}
