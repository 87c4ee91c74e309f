package toolset

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/writlet/writlet/internal/builtin"
	"github.com/writlet/writlet/tools"
	"github.com/writlet/writlet/tools/exectool"
)

func startJob(ctx context.Context, cmd *exectool.Cmd) (string, error) {
	if tools.GrantFrom(ctx).Proof() != "" {
		return "", errors.New("this call's authority ends when it returns, and a job would end with it; " +
			"run the command in the foreground")
	}
	job, err := cmd.Background()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("Started %s. Use job_output to read it, and job_kill to end it.", job.ID()), nil
}

type jobOutputArgs struct {
	ID   string `json:"id" jsonschema:"The job id that bash gave."`
	Wait int    `json:"wait,omitempty" jsonschema:"Seconds to wait for the job to end. The default is 0."`
}

func (s *set) jobOutputTool() *tools.Tool {
	return define(s, builtin.JobOutput,
		"Get what a background job has printed since you last asked, and whether it is still running.",
		s.jobOutput, nil, tools.ReadOnly())
}

func (s *set) jobOutput(ctx context.Context, in jobOutputArgs) (string, error) {
	wait, err := seconds("wait", in.Wait)
	if err != nil {
		return "", err
	}
	job, err := s.runner.Job(ctx, in.ID)
	if err != nil {
		return "", err
	}
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case <-job.Done():
	case <-time.After(wait):
	}
	select {
	case <-job.Done():
		result, err := job.Wait()
		return outcome(jobText(job, "has ended"), result, err)
	default:
		return jobText(job, "is still running"), nil
	}
}

func jobText(job *exectool.Job, state string) string {
	return fmt.Sprintf("%s[%s %s.]\n", endLine(decode(job.Output())), job.ID(), state)
}

type jobKillArgs struct {
	ID string `json:"id" jsonschema:"The job id that bash gave."`
}

func (s *set) jobKillTool() *tools.Tool {
	return define(s, builtin.JobKill,
		"End a background job and all that it started, and get the last of its output.",
		s.jobKill, nil)
}

func (s *set) jobKill(ctx context.Context, in jobKillArgs) (string, error) {
	job, err := s.runner.Job(ctx, in.ID)
	if err != nil {
		return "", err
	}
	job.Kill()
	result, err := job.Wait()
	if errors.As(err, new(*exectool.ExitError)) {
		err = nil // how it ended is no failure of this call
	}
	return outcome(jobText(job, "has ended"), result, err)
}
