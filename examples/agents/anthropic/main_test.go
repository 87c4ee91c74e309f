package main

import (
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/writlet/writlet/examples/agents/internal/team"
	"github.com/writlet/writlet/examples/agents/internal/teamtest"
)

func TestTeam(t *testing.T) {
	teamtest.Run(t, func(url string) team.Loop {
		return loop(anthropic.NewClient(option.WithoutEnvironmentDefaults(), option.WithBaseURL(url), option.WithAPIKey("none")), "scripted")
	})
}
