package main

import (
	"go/importer"
	"go/token"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const module = "github.com/writlet/writlet"

// unpublished names the folders whose packages carry no promise.
var unpublished = []string{"api", "bench", "examples", "internal", "testdata", "node_modules"}

func isPublic(path string) bool {
	isUnpublished := func(name string) bool { return slices.Contains(unpublished, name) }
	return !slices.ContainsFunc(strings.Split(path, "/"), isUnpublished)
}

// libraryFeatures describes, as built for Linux, each public package of each module under root.
func libraryFeatures(root string) (features []feature, err error) {
	err = fs.WalkDir(os.DirFS(root), ".", func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && (!isPublic(path) || d.Name() == ".git"):
			return fs.SkipDir
		case d.Name() == "go.mod":
			found, err := moduleFeatures(filepath.Join(root, filepath.Dir(path)))
			features = append(features, found...)
			return err
		}
		return nil
	})
	return features, err
}

func moduleFeatures(dir string) ([]feature, error) {
	linux := []string{"GOOS=linux"}
	const libraries = `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`
	paths, err := goLines(dir, linux, "list", "-f", libraries, "./...")
	if err != nil {
		return nil, err
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return !isPublic(path) })
	files, err := goLines(dir, linux, append([]string{"list", "-export", "-f", "{{.Export}}"}, paths...)...)
	if err != nil {
		return nil, err
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(files[slices.Index(paths, path)])
	})
	var features []feature
	for _, path := range paths {
		pkg, err := compiled.Import(path)
		if err != nil {
			return nil, err
		}
		features = append(features, describe(pkg)...)
	}
	return features, nil
}
