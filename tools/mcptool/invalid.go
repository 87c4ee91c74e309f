package mcptool

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
)

// errNoSuchTool is the cause of the refusal of a tool that the token names and the server lacks.
var errNoSuchTool = errors.New("the server has no such tool")

// asInvalid returns err, unless that denies a call to a tool that does not exist. A model
// that is told "denied" gives up or asks for access, where it need only send the call again.
func (g *gate) asInvalid(ctx context.Context, c call, next mcp.MethodHandler, err error) error {
	denial, isDenial := errors.AsType[*capability.Denial](err)
	if !isDenial || c.method != methodCallTool {
		return err
	}
	// Only a caller whose token is good is told which tools there are not.
	if errors.Is(err, errNoSuchTool) || denial.Missing != nil && g.lacksTool(ctx, c, next) {
		return fmt.Errorf("invalid call: there is no tool named %.128q. Send it again, to a tool that is listed",
			c.name)
	}
	return err
}

// lacksTool reports whether the server is known to have no tool of the call's name.
func (g *gate) lacksTool(ctx context.Context, c call, next mcp.MethodHandler) bool {
	if g.own[c.name] != nil {
		return false
	}
	if g.toolNames != nil {
		names, err := g.toolNames(ctx, c.req)
		return err == nil && !slices.Contains(names, c.name)
	}
	const maxPages = 100
	session, _ := c.req.GetSession().(*mcp.ServerSession)
	req := &mcp.ListToolsRequest{Session: session, Params: new(mcp.ListToolsParams), Extra: c.req.GetExtra()}
	for range maxPages {
		result, err := next(ctx, methodListTools, req)
		page, _ := result.(*mcp.ListToolsResult)
		if err != nil || page == nil ||
			slices.ContainsFunc(page.Tools, func(t *mcp.Tool) bool { return t != nil && t.Name == c.name }) {
			return false
		}
		if req.Params.Cursor = page.NextCursor; page.NextCursor == "" {
			return true
		}
	}
	return false
}
