package toolset

import (
	"context"

	"github.com/writlet/writlet/capability/policy"
	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/tools"
)

type accessArgs struct {
	Grant  string `json:"grant" jsonschema:"Exactly as the denial gave it, such as {files: {read: [\"/srv/data/\"]}}."`
	Reason string `json:"reason" jsonschema:"Why the task needs it, in a sentence for the user."`
}

func (s *set) requestAccessTool() *tools.Tool {
	return define(s, builtin.RequestAccess,
		"Ask for a grant that a denial named. Use it only when the task cannot be done without. "+
			"If it is given, repeat the call that was denied.",
		s.requestAccess, func(_ context.Context, in accessArgs) error {
			_, err := policy.Parse("grant", []byte(in.Grant))
			return err
		})
}

func (s *set) requestAccess(ctx context.Context, in accessArgs) (string, error) {
	p, err := policy.Parse("grant", []byte(in.Grant))
	if err != nil {
		return "", err
	}
	if err := s.guard.RequestAccess(ctx, p.Request(), in.Reason); err != nil {
		return "", err
	}
	return "Granted. Repeat the call that was denied.", nil
}
