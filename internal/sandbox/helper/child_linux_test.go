package helper

import (
	"strconv"
	"testing"

	"github.com/writlet/writlet/internal/sandbox/kernel"
)

func TestSixteenLeftoversAreNamed(t *testing.T) {
	var left []kernel.Task
	for n := 1; n <= 17; n++ {
		twice := kernel.Task{Name: strconv.Itoa(n)}
		left = append(left, twice, twice)
		if names := namesOf(left); len(names) != min(n, 16) {
			t.Errorf("%d programs give %q", n, names)
		}
	}
}
