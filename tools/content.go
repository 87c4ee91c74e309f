package tools

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/delegation"
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools/internal/spec"
)

// Content is what a model is given for a call. A function that has images to show returns one,
// whose JSON form is told from any other result by its members' names.
type Content struct {
	Text   string  `json:"writlet:text"`
	Images []Image `json:"writlet:images,omitempty"`
}

// An Image is the content of an image file. Every model that has sight takes "image/png" and "image/jpeg".
type Image struct {
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

// Base64 returns the image's data as most APIs take it.
func (i Image) Base64() string { return base64.StdEncoding.EncodeToString(i.Data) }

// ContentOf turns what a call returned into content for a model. Its text is never blank, since
// there are APIs that refuse that. A denial ends with what to do next.
func ContentOf(out json.RawMessage, err error) Content {
	var c Content
	text, isString := strictjson.String(strictjson.Value(out))
	switch {
	case err != nil:
		c.Text = failureText(err)
	case isString:
		c.Text = text
	case !bytes.Contains(out, []byte(`"writlet:`)), jsonv2.Unmarshal(out, &c, jsonv2.RejectUnknownMembers(true)) != nil:
		c = Content{Text: string(out)}
	}
	switch {
	case c.Text == "" && len(c.Images) > 0:
		c.Text = "(no text)"
	case c.Text == "":
		c.Text = "(no output)"
	case strings.TrimSpace(c.Text) == "":
		c.Text = fmt.Sprintf("(no output but %d bytes of white space: %.40q)", len(c.Text), c.Text)
	}
	c.Text = strings.ToValidUTF8(c.Text, "\uFFFD")
	return c
}

// Text is [ContentOf] for a framework that carries only text. It says which images it left out.
func Text(out json.RawMessage, err error) string {
	c := ContentOf(out, err)
	for _, image := range c.Images {
		c.Text += fmt.Sprintf("\n[An image (%s) is left out, as only text can be shown here.]", image.MediaType)
	}
	return c.Text
}

func failureText(err error) string {
	text := "error: " + err.Error()
	if d, ok := errors.AsType[*capability.Denial](err); ok {
		text = d.Error() + "\n" + nextStep(d)
	}
	if f, ok := errors.AsType[*spec.Failure](err); ok && f.Output != "" {
		text = strings.TrimSuffix(f.Output, "\n") + "\n" + text
	}
	return text
}

func nextStep(d *capability.Denial) string {
	switch {
	case d.Missing != nil:
		return "If the task needs it, ask for that grant: with request_access if you have it, or else from the user."
	case d.Code == capability.CodePending:
		return "Nothing was done. Tell the user, and make the very same call again later."
	case errors.Is(d, delegation.ErrExpired), errors.Is(d, delegation.ErrRevoked):
		return "No further call will work. Tell the user, who can start you again with a new token."
	}
	return "Do not repeat this call. Go on without it, or tell the user."
}
