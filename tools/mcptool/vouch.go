package mcptool

import (
	"github.com/writlet/writlet/internal/strictjson"
	"github.com/writlet/writlet/tools/internal/spec"
)

// vouchingByData has a path to vouch by start at a result's structured content, or else at each of its texts.
func vouchingByData(t *spec.Tool) {
	t.Data = func(result []byte) (data [][]byte) {
		members, _ := strictjson.Object(result)
		if structured := members["structuredContent"]; structured != nil {
			return [][]byte{structured}
		}
		content, _ := strictjson.Array(members["content"])
		for _, item := range content {
			if text, ok := strictjson.StringMember(item, "text"); ok {
				data = append(data, []byte(text))
			}
		}
		return data
	}
}
