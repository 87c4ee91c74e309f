package main

import (
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/writlet/writlet/examples/agents/internal/team"
	"github.com/writlet/writlet/examples/agents/internal/teamtest"
)

func TestTeam(t *testing.T) {
	teamtest.Run(t, func(url string) team.Loop {
		return loop(openai.NewClient(option.WithBaseURL(url), option.WithAPIKey("none")), "scripted")
	})
}
