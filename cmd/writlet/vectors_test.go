package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/writlet/writlet/internal/testing/testenv"
)

type vectorFile struct {
	Params  struct{ Audience string }
	Anchors json.RawMessage `json:"trust_anchors"`
	Vectors []struct {
		ID, Tool     string
		Now          int64
		Args         string `json:"args_json"`
		Presentation json.RawMessage
		Expected     struct{ Verdict, Step string }
	}
}

func TestVerifyPublishedVectors(t *testing.T) {
	verifyVectors(t, testenv.PublicData(t, "aat-vectors.json"))
}

func TestVerifyOwnVectors(t *testing.T) {
	data, err := os.ReadFile(filepath.Join(testenv.Root(), "delegation", "testdata", "vectors.json"))
	if err != nil {
		t.Fatal(err)
	}
	verifyVectors(t, data)
}

func verifyVectors(t *testing.T, data []byte) {
	var file vectorFile
	if err := json.Unmarshal(data, &file); err != nil || len(file.Vectors) == 0 {
		t.Fatalf("no vectors: %v", err)
	}
	dir := t.TempDir()
	t.Setenv("WRITLET_HOME", filepath.Join(dir, "state"))
	for _, v := range file.Vectors {
		if v.Expected.Step == "7h" || v.Expected.Step == "7i" {
			continue // the command demands no nonce, and uses no proof up
		}
		testenv.Write(t, dir, map[string]string{"trust": string(file.Anchors), "call": string(v.Presentation)})
		root, out := newRoot(), new(bytes.Buffer)
		root.SetOut(out)
		root.SetArgs([]string{
			"token", "verify", "--json", "--trust", filepath.Join(dir, "trust"), "--tool", v.Tool, "--args", v.Args,
			"--audience", file.Params.Audience, "--at", strconv.FormatInt(v.Now, 10), filepath.Join(dir, "call"),
		})
		status := exitStatus(root.ExecuteC())
		var got verdict
		if err := json.Unmarshal(out.Bytes(), &got); err != nil {
			t.Fatalf("%s: status %d, output %q", v.ID, status, out)
		}
		want := map[string]int{"PERMIT": 0, "DENY": 1}[v.Expected.Verdict]
		if status != want || got.Allowed != (want == 0) || !strings.HasPrefix(v.Expected.Step, got.Step) {
			t.Errorf("%s: status %d, %+v; want %+v", v.ID, status, got, v.Expected)
		}
	}
}
