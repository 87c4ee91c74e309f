package testenv

import (
	"image"
	"image/png"
	"strings"
	"testing"
)

// PNG returns the content of a small image file.
func PNG(t testing.TB) string {
	var file strings.Builder
	if err := png.Encode(&file, image.NewGray(image.Rect(0, 0, 3, 2))); err != nil {
		t.Fatal(err)
	}
	return file.String()
}
