package toolset

import (
	"bytes"
	"image"
	"image/png"
	"strings"
	"testing"

	"github.com/writlet/writlet/tools"
)

func TestTheLargestImages(t *testing.T) {
	picture := func(width, height, size int) string {
		var data bytes.Buffer
		must(t, png.Encode(&data, image.NewGray(image.Rect(0, 0, width, height))))
		return data.String() + strings.Repeat("\x00", max(0, size-data.Len()))
	}
	d := newDesk(t, map[string]string{
		"wide": picture(8000, 1, 0), "tall": picture(1, 8000, 0), "heavy": picture(1, 1, 3_750_000),
		"too wide": picture(8001, 1, 0), "too tall": picture(1, 8001, 0), "too heavy": picture(1, 1, 3_750_001),
	})
	for _, name := range []string{"wide", "tall", "heavy"} {
		if got := tools.ContentOf(d.tool("read_file").Call(d.ctx, args{"path": name}.json())); len(got.Images) != 1 {
			t.Errorf("%s: %s", name, got.Text)
		}
		d.says("read_file", args{"path": "too " + name}, "at most 3750000 bytes and 8000 pixels")
	}
}

func TestALongCommandIsDividedWithoutLoss(t *testing.T) {
	for size, parts := range map[int]int{120 << 10: 1, 120<<10 + 1: 2} {
		command := strings.Repeat("a", size)
		line := shellLine("sh", command)
		if strings.Join(line[len(line)-parts:], "") != command {
			t.Errorf("%d bytes are not in the last %d of %d arguments", size, parts, len(line))
		}
	}
}
