// Modzip puts a module, as committed, into a folder that can serve as GOPROXY. It
// fails on a file name that a module may not have, and on a zip that is too large.
//
// Usage:
//
//	modzip PROXY REPOSITORY FOLDER MODULE PSEUDO-VERSION
package main

import (
	stdzip "archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

// maxZip is a few times what the source needs, so that a stray binary shows.
const maxZip = 4 << 20

func main() {
	log.SetFlags(0)
	if len(os.Args) != 6 {
		log.Fatal("usage: modzip PROXY REPOSITORY FOLDER MODULE PSEUDO-VERSION")
	}
	m := module.Version{Path: os.Args[4], Version: os.Args[5]}
	if err := publish(os.Args[1], os.Args[2], os.Args[3], m); err != nil {
		log.Fatal(err)
	}
}

func publish(proxy, repository, folder string, m module.Version) error {
	commit, err := module.PseudoVersionRev(m.Version)
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := zip.CreateFromVCS(&archive, m, repository, commit, folder); err != nil {
		return err
	}
	if archive.Len() > maxZip {
		return fmt.Errorf("the zip of %v has %d KiB, which is over the limit of %d", m, archive.Len()>>10, maxZip>>10)
	}
	files, err := stdzip.NewReader(bytes.NewReader(archive.Bytes()), int64(archive.Len()))
	if err != nil {
		return err
	}
	goMod, err := fs.ReadFile(files, m.String()+"/go.mod")
	if err != nil {
		return err
	}
	fmt.Printf("%v: %d files, %d KiB\n", m, len(files.File), archive.Len()>>10)
	info := fmt.Appendf(nil, `{"Version":%q}`, m.Version)
	dir := filepath.Join(proxy, m.Path)
	if err := os.MkdirAll(filepath.Join(dir, "@v"), 0o755); err != nil {
		return err
	}
	for name, data := range map[string][]byte{
		"@v/" + m.Version + ".zip":  archive.Bytes(),
		"@v/" + m.Version + ".mod":  goMod,
		"@v/" + m.Version + ".info": info,
		"@v/list":                   nil,
		"@latest":                   info,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o644); err != nil {
			return err
		}
	}
	return nil
}
