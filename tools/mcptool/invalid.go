package mcptool

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/writlet/writlet/capability"
	"github.com/writlet/writlet/internal/strictjson"
)

// errNoSuchTool is the cause of the refusal of a tool that the token names and the server lacks.
var errNoSuchTool = errors.New("the server has no such tool")

// asInvalid returns err, unless that denies a tool call that no grant would have let work. A model
// that is told "denied" gives up or asks for access, where it need only send the call again.
func (g *gate) asInvalid(ctx context.Context, c call, next mcp.MethodHandler, err error) error {
	denial, isDenial := errors.AsType[*capability.Denial](err)
	if !isDenial || c.method != methodCallTool {
		return err
	}
	if fault := faultIn(c.args); fault != nil {
		return fmt.Errorf("invalid call of %.128q: %w. Send it again, with one JSON object of arguments",
			c.name, fault)
	}
	// Only a caller whose token is good is told which tools there are not.
	if errors.Is(err, errNoSuchTool) || denial.Missing != nil && g.lacksTool(ctx, c, next) {
		return fmt.Errorf("invalid call: there is no tool named %.128q. Send it again, to a tool that is listed",
			c.name)
	}
	return err
}

func faultIn(args []byte) error {
	if len(args) == 0 {
		return nil
	}
	text, isString := strictjson.String(args)
	switch {
	case isString && strictjson.Value(text).Kind() == '{' && !strictjson.Value(text).IsValid():
		return errors.New("its arguments came as a string, and are cut short or malformed")
	case isString:
		return errors.New("its arguments came as a string")
	}
	_, err := capability.ParseCall("any", args)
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
