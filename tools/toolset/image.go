package toolset

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"io"

	"github.com/writlet/writlet/tools"
)

// An API that refuses an image refuses every later request of that conversation too. So these are
// the limits of the strictest: 5 MB in base64, and 8,000 pixels a side.
const (
	maxImage = 3_750_000
	maxSide  = 8000
)

// imageFormats are those that every model with sight takes, by media type.
var imageFormats = map[string]struct {
	config func(io.Reader) (image.Config, error)
	end    string // a file that lacks it was cut short
}{
	"image/png":  {png.DecodeConfig, "IEND"},
	"image/jpeg": {jpeg.DecodeConfig, "\xff\xd9"},
}

// showImage returns a file of one of imageFormats, or says why not.
func showImage(r io.Reader, name filename, mediaType string, size int64) (tools.Content, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxImage+1))
	if err != nil {
		return tools.Content{}, err
	}
	format := imageFormats[mediaType]
	config, fault := format.config(bytes.NewReader(data))
	isWhole := fault == nil && bytes.Contains(data, []byte(format.end))
	about := fmt.Sprintf("%s is an image (%s) of %d bytes", name, mediaType, size)
	switch {
	case len(data) > maxImage || max(config.Width, config.Height) > maxSide:
		const text = "[%s. To see it, make a copy of at most %d bytes and %d pixels a side.]"
		return tools.Content{Text: fmt.Sprintf(text, about, maxImage, maxSide)}, nil
	case !isWhole:
		return tools.Content{Text: "[" + about + ". It is damaged or cut short, so it is not shown.]"}, nil
	}
	return tools.Content{
		Text:   fmt.Sprintf("[%s, %d by %d pixels.]", about, config.Width, config.Height),
		Images: []tools.Image{{MediaType: mediaType, Data: data}},
	}, nil
}
